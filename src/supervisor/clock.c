/* The guest's clock runs by itself, and so misses the host's sleep and any setting of the host's.
 */
#include <sys/timerfd.h>
#include <unistd.h>

#include "supervisor/run.h"

/* It never expires. Linux cancels it when the clock is set, and on waking from sleep. */
static bool arm(int timer)
{
    const struct itimerspec never = {.it_value.tv_sec = INT64_MAX};
    return timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) == 0;
}

/* Armed again before the time is read, so that no jump falls between. A guest that is held gets the
 * time on its release. */
static void clock_jumped(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = CONTAINER_OF(watch, struct run, clock_jumps);
    uint64_t expirations;
    (void)!read(watch->fd, &expirations, sizeof expirations);
    arm(watch->fd);
    if (!run->session.held)
        guest_send_time(&run->session.guest);
}

bool run_watch_clock(struct run *run, struct error *error)
{
    run->clock_jumps = (struct watch){
        .fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC), .ready = clock_jumped};
    return (run->clock_jumps.fd >= 0 && arm(run->clock_jumps.fd) &&
            watch_try(&run->session.loop, &run->clock_jumps, EPOLLIN)) ||
           fail_errno(error, "cannot watch the clock");
}
