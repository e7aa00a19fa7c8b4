/* Descriptors. Failures leave their cause in errno. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Closes `*fd` if it is open and marks it closed. Keeps errno. */
void close_fd(int *fd);
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* Hands over ownership. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

MUST_CHECK bool write_all(int fd, const void *bytes, size_t length);
/* Short only at the end of input. Returns -1 on failure. */
MUST_CHECK ssize_t read_fully(int fd, void *bytes, size_t length);
/* Appends all that is left of `fd`; EFBIG if that is more than `limit`. */
MUST_CHECK bool read_to_end(int fd, size_t limit, struct buffer *out);
MUST_CHECK bool set_nonblocking(int fd);
MUST_CHECK bool make_pipe(int *read_end, int *write_end);
MUST_CHECK bool make_socket_pair(int type, int *one, int *other);

enum {
    PASSED_FDS_MAX = 8
};

struct passed_fds {
    int fds[PASSED_FDS_MAX];
    size_t count;
};

/* Receives without blocking, and adds any descriptors to `passed`. More of them than fit, or a
 * packet longer than `capacity`, is EMSGSIZE. */
MUST_CHECK ssize_t receive_with_fds(int socket, void *bytes, size_t capacity,
                                    struct passed_fds *passed);
/* Sends one packet without blocking, with `fd` unless it is negative. */
MUST_CHECK bool send_with_fd(int socket, const void *bytes, size_t length, int fd);
void passed_fds_close(struct passed_fds *passed);

void random_fill(void *bytes, size_t length);
