#include "network/host_socket.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/tcp.h>
#include <netinet/in.h>

enum {
    STATE_CLOSED = 7,
    /* The least, and the most, that the kernel takes. */
    PROBE_IDLE_SECONDS = 1,
    PROBE_INTERVAL_SECONDS = 32767,
    PROBES_MAX = 127,
    DISCARDS_MAX = 65536 /* more than a receive buffer holds */
};

struct socket_counts host_socket_count(const struct host_socket *socket)
{
    struct tcp_info info = {0};
    if (socket->is_cut || socket->is_udp)
        return socket->at_cut;
    getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    /* The SYN counts among the bytes acknowledged, and the FIN among those not sent. */
    bool has_unsent = info.tcpi_notsent_bytes > 1 ||
                      info.tcpi_bytes_acked <= info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
    return (struct socket_counts){info.tcpi_bytes_sent - info.tcpi_bytes_retrans,
                                  info.tcpi_bytes_received,
                                  has_unsent && info.tcpi_state && info.tcpi_state != STATE_CLOSED};
}

/* Setting the idle time starts the timer anew, and it fires at once if that time has passed. */
void host_socket_probe(const struct host_socket *socket)
{
    setsockopt(socket->fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_INTERVAL_SECONDS}, sizeof(int));
    setsockopt(socket->fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES_MAX}, sizeof(int));
    setsockopt(socket->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket->fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_IDLE_SECONDS}, sizeof(int));
}

/* While the server's window is closed, the kernel sends no keep-alives but probes of its own. */
bool host_socket_probe_is_answered(const struct host_socket *socket, uint64_t age_ms)
{
    struct tcp_info info = {0};
    getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    bool awaits_window = info.tcpi_notsent_bytes > 0 && info.tcpi_unacked == 0;
    return info.tcpi_state == STATE_CLOSED || (awaits_window && info.tcpi_probes == 0) ||
           MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) <=
               age_ms + PROBE_IDLE_SECONDS * UINT64_C(1000);
}

void socket_reset_on_close(int fd, bool reset)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset},
               sizeof(struct linger));
}

void socket_discard_received(int fd)
{
    for (int i = 0; i < DISCARDS_MAX; i++)
        if (recv(fd, NULL, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN)
            return;
}

/* Unlike close(), this resets the connection while a copy of the socket is still open. */
static void cut_stream(int fd)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)connect(fd, &nowhere, sizeof nowhere);
}

/* It stays connected: a disconnected one would bind anew at its next write, and then hear anyone.
 * The shutdown stops writes, and the filter what its peer still sends. */
static void cut_datagrams(int fd)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct sock_fprog drop_all = {.len = 1, .filter = &drop};
    setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof drop_all);
    socket_discard_received(fd);
    shutdown(fd, SHUT_RDWR);
}

void host_socket_cut(struct host_socket *socket)
{
    if (socket->fd < 0 || socket->is_cut)
        return;
    socket->at_cut = host_socket_count(socket);
    socket->at_cut.has_unsent = false;
    socket->is_cut = true;
    if (socket->is_udp)
        cut_datagrams(socket->fd);
    else
        cut_stream(socket->fd);
}
