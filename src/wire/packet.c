#include "wire/packet.h"

#include <errno.h>

#include "base/io.h"

enum arrival packet_receive(int socket, uint8_t *bytes, size_t *length, int *fd)
{
    struct passed_fds passed = {0};
    ssize_t count = receive_with_fds(socket, bytes, *length, &passed);
    /* A peer that ended with packets unread leaves this error, ahead of its own last words. */
    if (count < 0 && errno == ECONNRESET)
        count = receive_with_fds(socket, bytes, *length, &passed);
    if (count > 0 && passed.count <= (fd ? 1 : 0)) {
        *length = (size_t)count;
        if (fd)
            *fd = passed.count ? passed.fds[0] : -1;
        return ARRIVED;
    }
    passed_fds_close(&passed);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return NOTHING_YET;
    if (count < 0)
        end_if_out_of_memory();
    return count > 0 || (count < 0 && errno == EMSGSIZE) ? MALFORMED : PEER_GONE;
}

bool packet_offer(int socket, const uint8_t *bytes, size_t length, int fd)
{
    if (send_with_fd(socket, bytes, length, fd))
        return true;
    end_if_out_of_memory();
    return errno != EAGAIN && errno != ETOOMANYREFS;
}

bool packet_tell(int socket, const uint8_t *bytes, size_t length)
{
    if (write_all(socket, bytes, length))
        return true;
    end_if_out_of_memory();
    return false;
}

enum arrival packet_reject(int *fd)
{
    if (fd)
        close_fd(fd);
    return MALFORMED;
}
