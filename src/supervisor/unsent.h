/* Sockets whose flow is over, while the kernel still has bytes to send on them. They are kept so
 * that a quarantine or the end of a grant can stop those bytes too. */
#pragma once

#include "base/loop.h"

enum {
    UNSENT_MAX = 256
};

struct unsent {
    struct loop *loop;
    struct timer check;
    size_t count;
    int fds[UNSENT_MAX];
};

/* Owns `fd`. When there are too many, the oldest is left to the kernel. */
void unsent_keep(struct unsent *unsent, struct loop *loop, int fd);
/* Without `reset` the kernel goes on sending. */
void unsent_close(struct unsent *unsent, bool reset);

struct socket_counts {
    uint64_t sent, received;
    bool has_unsent;
};

/* Zeros for what is not TCP. */
struct socket_counts socket_count(int fd);
/* Unlike close(), this resets the connection while a copy of the socket is still open. */
void socket_disconnect(int fd);
