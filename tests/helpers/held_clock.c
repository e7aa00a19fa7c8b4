/* Preloaded, it stops the monotonic clock of that one process. The file that HELD_CLOCK names holds
 * a `struct hands`. Time moves only while the process waits for events. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    START_S = 1000,
    LONGEST_WAIT_MS = 5
};

/* In milliseconds since the process began. */
static struct hands {
    _Atomic long wanted;
    _Atomic long handled; /* the process has done all that was due by then */
} * hands;

static _Atomic long now;

__attribute__((constructor)) static void begin(void)
{
    const char *path = getenv("HELD_CLOCK");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    hands = mmap(NULL, sizeof *hands, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (hands == MAP_FAILED)
        abort();
    close(fd);
    unsetenv("LD_PRELOAD");
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (clock_id != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    long moment = now;
    *tp = (struct timespec){START_S + moment / 1000, moment % 1000 * 1000000};
    return 0;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    hands->handled = now;
    int count = epoll_pwait(epfd, events, maxevents, timeout ? LONGEST_WAIT_MS : 0, NULL);
    now = hands->wanted;
    return count;
}
