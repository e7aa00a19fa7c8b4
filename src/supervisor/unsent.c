#include "supervisor/unsent.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

enum {
    CHECK_INTERVAL_MS = 200,
    STATE_CLOSED = 7
};

struct socket_counts socket_count(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    /* The SYN counts among the bytes acknowledged, and the FIN among those not sent. */
    bool has_unsent = info.tcpi_notsent_bytes > 1 ||
                      info.tcpi_bytes_acked <= info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
    return (struct socket_counts){info.tcpi_bytes_sent - info.tcpi_bytes_retrans,
                                  info.tcpi_bytes_received,
                                  has_unsent && info.tcpi_state && info.tcpi_state != STATE_CLOSED};
}

void socket_disconnect(int fd)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)connect(fd, &nowhere, sizeof nowhere);
}

static void drop(struct unsent *unsent, size_t index, bool reset)
{
    if (reset)
        socket_disconnect(unsent->fds[index]);
    close(unsent->fds[index]);
    memmove(&unsent->fds[index], &unsent->fds[index + 1], (--unsent->count - index) * sizeof(int));
}

static void drop_those_sent(struct timer *timer)
{
    struct unsent *unsent = CONTAINER_OF(timer, struct unsent, check);
    for (size_t i = unsent->count; i-- > 0;)
        if (!socket_count(unsent->fds[i]).has_unsent)
            drop(unsent, i, false);
    if (unsent->count > 0)
        timer_start(unsent->loop, timer, CHECK_INTERVAL_MS);
}

void unsent_keep(struct unsent *unsent, struct loop *loop, int fd)
{
    unsent->loop = loop;
    unsent->check.fire = drop_those_sent;
    if (unsent->count == UNSENT_MAX)
        drop_those_sent(&unsent->check);
    if (unsent->count == UNSENT_MAX)
        drop(unsent, 0, false);
    unsent->fds[unsent->count++] = fd;
    if (!timer_running(&unsent->check))
        timer_start(loop, &unsent->check, CHECK_INTERVAL_MS);
}

void unsent_close(struct unsent *unsent, bool reset)
{
    timer_stop(&unsent->check);
    while (unsent->count > 0)
        drop(unsent, unsent->count - 1, reset);
}
