/* The supervisor's own copy of a flow's socket, with which it can end the flow whoever else holds
 * that socket. */
#pragma once

#include "base/list.h"

struct socket_counts {
    uint64_t sent, received;
    bool has_unsent;
};

struct host_socket {
    int fd; /* -1 for none */
    bool is_udp;
    bool is_cut;
    struct socket_counts at_cut; /* the kernel forgets them in a reset */

    /* These are the budget's. */
    struct list node;
    bool is_capped;
    uint64_t bytes_moved; /* as of its last sweep */
};

/* Zeros for UDP, which the kernel does not count. */
struct socket_counts host_socket_count(const struct host_socket *socket);
/* Has the kernel send one keep-alive. It never gives up on the server by itself. */
void host_socket_probe(const struct host_socket *socket);
bool host_socket_probe_is_answered(const struct host_socket *socket, uint64_t age_ms);
/* From now on nothing passes either way, and what is queued is dropped. Its other holders find it
 * hung up. */
void host_socket_cut(struct host_socket *socket);

/* Whether the last close, even that of a killed process, resets the connection and drops what is
 * queued. */
void socket_reset_on_close(int fd, bool reset);
/* Drops the datagrams that have come. */
void socket_discard_received(int fd);
