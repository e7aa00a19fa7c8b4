/* A single-threaded event loop. Watches and timers live inside their owners. */
#pragma once

#include <sys/epoll.h>

#include "base/list.h"

struct watch {
    int fd;
    uint32_t events; /* 0 while it is not registered */
    void (*ready)(struct watch *watch, uint32_t events);
};

struct timer {
    struct list node;
    uint64_t due;
    void (*fire)(struct timer *timer);
};

struct loop {
    int fd;
    uint64_t now; /* milliseconds, as of the start of this turn */
    struct list timers;
    struct epoll_event batch[128];
    int batch_count;
};

uint64_t monotonic_ms(void);

MUST_CHECK bool loop_open(struct loop *loop);
void loop_close(struct loop *loop);
/* Waits, unless `busy`, and then runs whatever is ready or due. */
void loop_turn(struct loop *loop, bool busy);
/* Its two halves, for a caller with a clock of its own. The first returns how many were ready. */
int loop_run_ready(struct loop *loop, int wait_ms);
void loop_run_timers(struct loop *loop);

/* Sets the events wanted; 0 unregisters, also for events already fetched in this turn. */
MUST_CHECK bool watch_try(struct loop *loop, struct watch *watch, uint32_t events);
/* The same, for descriptors of our own making: only a host out of memory refuses those. */
void watch_set(struct loop *loop, struct watch *watch, uint32_t events);
/* Makes the kernel look at an edge-triggered descriptor again. */
void watch_rearm(struct loop *loop, struct watch *watch);
/* Unregisters first: epoll keeps a descriptor whose file is still open in another process. */
void watch_close(struct loop *loop, struct watch *watch);

void timer_start(struct loop *loop, struct timer *timer, uint64_t delay_ms);
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return list_linked(&timer->node);
}
