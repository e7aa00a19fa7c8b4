#include "gate/throttle.h"

enum {
    BURST_MS = 100,
    ELAPSED_MAX_MS = 1000 * 1000
};

static void only_wake(struct timer *timer)
{
    (void)timer;
}

void throttle_init(struct throttle *throttle, uint64_t packets_per_second,
                   uint64_t bytes_per_second)
{
    *throttle = (struct throttle){.packets.per_second = packets_per_second,
                                  .bytes.per_second = bytes_per_second,
                                  .wake.fire = only_wake};
}

/* Returns how long it is until the bucket is out of debt. */
static uint64_t refill(struct bucket *bucket, uint64_t elapsed_ms)
{
    if (!bucket->per_second)
        return 0;
    int64_t level =
        bucket->thousandths + (int64_t)(bucket->per_second * MIN(elapsed_ms, ELAPSED_MAX_MS));
    bucket->thousandths = MIN(level, (int64_t)(bucket->per_second * BURST_MS));
    return level >= 0 ? 0 : (uint64_t)-level / bucket->per_second + 1;
}

bool throttle_allows(struct throttle *throttle, struct loop *loop)
{
    uint64_t elapsed = loop->now - throttle->filled_at;
    uint64_t packets_wait = refill(&throttle->packets, elapsed),
             bytes_wait = refill(&throttle->bytes, elapsed);
    throttle->filled_at = loop->now;
    if (packets_wait || bytes_wait)
        timer_start(loop, &throttle->wake, MAX(packets_wait, bytes_wait));
    return !packets_wait && !bytes_wait;
}

void throttle_charge(struct throttle *throttle, uint64_t packets, uint64_t bytes)
{
    if (throttle->packets.per_second)
        throttle->packets.thousandths -= (int64_t)packets * 1000;
    if (throttle->bytes.per_second)
        throttle->bytes.thousandths -= (int64_t)bytes * 1000;
}
