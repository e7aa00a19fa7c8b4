#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

bool write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(fd, (const char *)bytes + done, length - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

ssize_t read_fully(int fd, void *bytes, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = read(fd, (char *)bytes + done, length - done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(count, 0);
    }
    return (ssize_t)done;
}

bool read_to_end(int fd, size_t limit, struct buffer *out)
{
    const size_t step = 64 * KIB;
    for (size_t total = 0;;) {
        ssize_t count = read_fully(fd, buffer_reserve(out, step), step);
        if (count < 0)
            return false;
        out->length += (size_t)count;
        total += (size_t)count;
        if (total > limit) {
            errno = EFBIG;
            return false;
        }
        if ((size_t)count < step)
            return true;
    }
}

bool set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

bool make_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    return true;
}

bool make_socket_pair(int type, int *one, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *one = ends[0];
    *other = ends[1];
    return true;
}

union fd_space {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int) * PASSED_FDS_MAX)];
};

static bool collect_fds(struct msghdr *message, struct passed_fds *passed)
{
    bool all_fit = true;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (passed->count < PASSED_FDS_MAX) {
                passed->fds[passed->count++] = fd;
            } else {
                close(fd);
                all_fit = false;
            }
        }
    }
    return all_fit;
}

ssize_t receive_with_fds(int socket, void *bytes, size_t capacity, struct passed_fds *passed)
{
    union fd_space space;
    struct iovec part = {bytes, capacity};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    ssize_t length = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return -1;
    if (!collect_fds(&message, passed) || message.msg_flags & (MSG_CTRUNC | MSG_TRUNC)) {
        errno = EMSGSIZE;
        return -1;
    }
    return length;
}

bool send_with_fd(int socket, const void *bytes, size_t length, int fd)
{
    union fd_space space = {0};
    struct iovec part = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(sizeof fd);
        space.aligned.cmsg_level = SOL_SOCKET;
        space.aligned.cmsg_type = SCM_RIGHTS;
        space.aligned.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(space.bytes + CMSG_LEN(0), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)length;
}

void passed_fds_close(struct passed_fds *passed)
{
    while (passed->count)
        close_fd(&passed->fds[--passed->count]);
}

void random_fill(void *bytes, size_t length)
{
    /* Up to 256 bytes come whole, and no signal interrupts them. */
    INVARIANT(length <= 256 && getrandom(bytes, length, 0) == (ssize_t)length);
}
