/* A guest's own servers, as PORT-ID.DOMAIN. The guest gets one request, and its answer goes back
 * unread. A proxy in front of us may put anyone's request on the same connection next, so the
 * connection ends there. */
#include <errno.h>
#include <poll.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/routes.h"
#include "operations/operations.h"

enum {
    PIECE = 64 * KIB
};

struct relay {
    struct connection *connection;
    int guest;
    struct buffer unsent; /* to the guest, which may answer before it has read all */
    bool guest_has_answered;
};

/* No guest learns a key or a token. */
static bool goes_on(const char *name)
{
    return strcasecmp(name, "x-api-key") != 0 && strcasecmp(name, "x-access-token") != 0 &&
           strcasecmp(name, "e2b-traffic-access-token") != 0 && strcasecmp(name, "expect") != 0;
}

static void write_head(const struct request *request, uint16_t port, struct buffer *out)
{
    struct http1_head head = request->connection->head;
    const char *mask = text_at(request->sandbox.entry, "network.maskRequestHost");
    const char *place = strstr(mask, "${PORT}");
    AUTO_BUFFER struct buffer fields = {0};
    AUTO_JSON json_t *masked =
        place ? json_sprintf("%.*s%u%s", (int)(place - mask), mask, port, place + strlen("${PORT}"))
              : json_string(mask);
    for (struct field field; fields_next(&head.message.fields, &field);)
        if (goes_on(field.name))
            fields_add(&fields, field.name, field.value);
    head.message.fields = fields_of(&fields);
    if (*mask)
        head.message.authority = text_of(masked);
    http1_write_head(out, &head.message, head.is_chunked, true);
}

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

static bool take_from_guest(struct relay *relay)
{
    uint8_t bytes[PIECE];
    ssize_t count = read(relay->guest, bytes, sizeof bytes);
    relay->guest_has_answered |= count > 0;
    return count > 0 && connection_write(relay->connection, bytes, (size_t)count);
}

static bool take_turn(struct relay *relay)
{
    struct buffer *unsent = &relay->unsent;
    bool wants_client = unsent->length == 0;
    bool has_unread = wants_client && (connection_has_unread(relay->connection) ||
                                       relay->connection->awaits_consent);
    struct pollfd either[] = {{relay->connection->fd, wants_client ? POLLIN : POLLRDHUP, 0},
                              {relay->guest, wants_client ? POLLIN : POLLIN | POLLOUT, 0}};
    poll(either, COUNT_OF(either), has_unread ? 0 : -1);
    if (either[1].revents & POLLOUT) {
        ssize_t count = send(relay->guest, buffer_bytes(unsent), unsent->length, MSG_DONTWAIT);
        buffer_consume(unsent, count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : unsent->length);
    }
    if (either[1].revents & ~POLLOUT && !take_from_guest(relay))
        return false;
    return (!has_unread && !either[0].revents) || (wants_client && take_from_client(relay));
}

void serve_port(struct request *request, uint16_t port)
{
    struct connection *connection = request->connection;
    struct error error;
    AUTO_CLOSE int guest = operation_open_tunnel(&request->sandbox.stored, port, &error);
    struct relay relay = {.connection = connection, .guest = guest};
    connection->is_last = true;
    if (guest < 0) {
        reply_failure(connection, &error);
        return;
    }
    connection->awaits_consent &= !connection->body_has_ended;
    write_head(request, port, &relay.unsent);
    while (take_turn(&relay))
        continue;
    buffer_free(&relay.unsent);
    if (!relay.guest_has_answered)
        reply_error(connection, 502, "the sandbox runs, but nothing answers on its port %u", port);
}
