#include "jail/profiles_inspection.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "wire/inspection_message.h"

/* A passed socket stays in the host's network namespace, so nothing here can name an address. */
static const struct permit streams[] = {
    {"epoll_wait", "waits for sockets", ANY_ARGUMENTS},
#ifndef __x86_64__
    {"epoll_pwait", "the same, where there is no epoll_wait", ANY_ARGUMENTS},
#endif
    {"epoll_ctl", "chooses what to wait for", ANY_ARGUMENTS},
    {"recvmsg", "takes descriptors from the supervisor; peeks at a socket", ANY_ARGUMENTS},
    {"shutdown", "passes on a half-close", {ARG_IS(1, SHUT_WR)}},
    {"prctl", "makes itself undumpable", {ARG_IS(0, PR_SET_DUMPABLE), ARG_NULL(1)}},
    {0},
};

static const struct permit tls[] = {
    {"getrandom", "makes keys and nonces", ANY_ARGUMENTS},
    {"rt_sigprocmask", "lets glibc set up getrandom() in the vDSO", ANY_ARGUMENTS},
    {"getpid", "lets OpenSSL see that it has not forked", ANY_ARGUMENTS},
    {"sysinfo", "lets qsort() size its scratch space", ANY_ARGUMENTS},
    {"clock_gettime", "reads the clock where the vDSO cannot", ANY_ARGUMENTS},
    {"gettimeofday", "the same", ANY_ARGUMENTS},
    {0},
};

#define TWO_FOR_EACH_CONNECTION (2 * INSPECTED_CONNECTIONS_MAX + 64)

const struct jail_profile jail_inspector = {
    .name = "inspector",
    .permits = {permits_basics, permits_heap, streams, tls},
    .max_files = 2 * TWO_FOR_EACH_CONNECTION, /* it may not yet have seen that some have ended */
    .max_data = GIB,
};

const struct jail_profile jail_courier = {
    .name = "courier",
    .permits = {permits_basics, permits_heap, streams, tls},
    .max_files = TWO_FOR_EACH_CONNECTION,
    .max_data = GIB,
};

void jail_hide_memory(void)
{
    INVARIANT(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
}
