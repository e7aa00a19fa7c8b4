#include "base/loop.h"

#include <errno.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"

uint64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool loop_open(struct loop *loop)
{
    *loop = (struct loop){.fd = epoll_create1(EPOLL_CLOEXEC), .now = monotonic_ms()};
    list_init(&loop->timers);
    return loop->fd >= 0;
}

void loop_close(struct loop *loop)
{
    close_fd(&loop->fd);
}

static struct timer *first_timer(struct loop *loop)
{
    return list_empty(&loop->timers) ? NULL : CONTAINER_OF(loop->timers.next, struct timer, node);
}

static int time_to_wait(struct loop *loop)
{
    const struct timer *first = first_timer(loop);
    if (!first)
        return -1;
    uint64_t now = monotonic_ms();
    return first->due <= now ? 0 : (int)MIN(first->due - now, INT_MAX);
}

static void fetch_ready(struct loop *loop, int wait_ms)
{
    int count = epoll_wait(loop->fd, loop->batch, COUNT_OF(loop->batch), wait_ms);
    INVARIANT(count >= 0 || errno == EINTR);
    loop->batch_count = MAX(count, 0);
}

static int run_fetched(struct loop *loop)
{
    int count = loop->batch_count;
    for (int i = 0; i < count; i++) {
        struct watch *watch = loop->batch[i].data.ptr;
        if (watch)
            watch->ready(watch, loop->batch[i].events);
    }
    loop->batch_count = 0;
    return count;
}

int loop_run_ready(struct loop *loop, int wait_ms)
{
    fetch_ready(loop, wait_ms);
    return run_fetched(loop);
}

void loop_run_timers(struct loop *loop)
{
    for (struct timer *timer; (timer = first_timer(loop)) && timer->due <= loop->now;) {
        timer_stop(timer);
        timer->fire(timer);
    }
}

void loop_turn(struct loop *loop, bool busy)
{
    fetch_ready(loop, busy ? 0 : time_to_wait(loop));
    loop->now = monotonic_ms();
    run_fetched(loop);
    loop_run_timers(loop);
}

bool watch_try(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event wanted = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->fd, operation, watch->fd, &wanted) < 0)
        return false;
    watch->events = events;
    for (int i = 0; !events && i < loop->batch_count; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    return true;
}

static _Noreturn void end_unwatched(void)
{
    say("cannot watch a descriptor: the host is out of memory, or of fs.epoll.max_user_watches");
    say_settle();
    _exit(EXIT_OWN_FAILURE);
}

void watch_set(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (!watch_try(loop, watch, events))
        end_unwatched();
}

void watch_rearm(struct loop *loop, struct watch *watch)
{
    struct epoll_event wanted = {.events = watch->events, .data.ptr = watch};
    if (epoll_ctl(loop->fd, EPOLL_CTL_MOD, watch->fd, &wanted) < 0)
        end_unwatched();
}

void watch_close(struct loop *loop, struct watch *watch)
{
    watch_set(loop, watch, 0);
    close_fd(&watch->fd);
}

void timer_start(struct loop *loop, struct timer *timer, uint64_t delay_ms)
{
    timer_stop(timer);
    timer->due = loop->now + delay_ms;
    struct list *place = loop->timers.previous;
    while (place != &loop->timers && CONTAINER_OF(place, struct timer, node)->due > timer->due)
        place = place->previous;
    list_insert_after(place, &timer->node);
}

void timer_stop(struct timer *timer)
{
    list_remove(&timer->node);
}
