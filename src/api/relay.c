#include "api/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PIECE = 64 * KIB
};

static bool take_from_client(struct relay *relay)
{
    uint8_t bytes[PIECE];
    struct connection *connection = relay->connection;
    if (connection->body_has_ended && !connection->head.message.websocket)
        return false;
    if (connection->body_has_ended) {
        ssize_t count = connection_read(connection, bytes, sizeof bytes);
        buffer_append(&relay->unsent, bytes, (size_t)MAX(count, 0));
        return count > 0;
    }
    ssize_t count = request_read_some(connection, bytes, sizeof bytes);
    if (count > 0 && connection->head.is_chunked)
        http1_write_chunk(&relay->unsent, bytes, (size_t)count);
    else if (count > 0)
        buffer_append(&relay->unsent, bytes, (size_t)count);
    else if (count == 0)
        http1_write_last_chunk(&relay->unsent, (struct fields){0});
    return count >= 0;
}

static bool take_from_upstream(struct relay *relay)
{
    uint8_t bytes[PIECE];
    ssize_t count = read(relay->upstream, bytes, sizeof bytes);
    relay->has_answered |= count > 0;
    if (count <= 0)
        return false;
    return relay->take_answer ? relay->take_answer(relay, bytes, (size_t)count)
                              : connection_write(relay->connection, bytes, (size_t)count);
}

static bool take_turn(struct relay *relay)
{
    struct buffer *unsent = &relay->unsent;
    bool wants_client = unsent->length == 0;
    bool has_unread = wants_client && (connection_has_unread(relay->connection) ||
                                       relay->connection->awaits_consent);
    struct pollfd either[] = {{relay->connection->fd, wants_client ? POLLIN : POLLRDHUP, 0},
                              {relay->upstream, wants_client ? POLLIN : POLLIN | POLLOUT, 0}};
    poll(either, COUNT_OF(either), has_unread ? 0 : -1);
    if (either[1].revents & POLLOUT) {
        ssize_t count = send(relay->upstream, buffer_bytes(unsent), unsent->length, MSG_DONTWAIT);
        buffer_consume(unsent, count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : unsent->length);
    }
    if (either[1].revents & ~POLLOUT && !take_from_upstream(relay))
        return false;
    return (!has_unread && !either[0].revents) || (wants_client && take_from_client(relay));
}

void relay_run(struct relay *relay)
{
    struct connection *connection = relay->connection;
    connection->is_last = true;
    connection->awaits_consent &= !connection->body_has_ended;
    while (take_turn(relay))
        continue;
    buffer_free(&relay->unsent);
}
