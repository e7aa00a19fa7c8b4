#include "api/connection.h"

#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/form.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"

enum {
    READ_SIZE = 64 * KIB,
    STALL_MAX_SECONDS = 600,
    LINGER_MS = 2000
};

bool connection_open(struct connection *connection, int fd, SSL_CTX *tls)
{
    const struct timeval stall = {.tv_sec = STALL_MAX_SECONDS};
    *connection = (struct connection){.fd = fd, .body_has_ended = true};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &stall, sizeof stall);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &stall, sizeof stall);
    return !tls || ((connection->tls = SSL_new(tls)) && SSL_set_fd(connection->tls, fd) == 1 &&
                    SSL_accept(connection->tls) == 1);
}

static void forget_request(struct connection *connection)
{
    buffer_free(&connection->section);
    buffer_free(&connection->options);
    buffer_free(&connection->fields);
    buffer_free(&connection->path);
    json_decref(connection->query);
    connection->query = NULL;
}

/* Closing with unread bytes would reset the connection, and the client might miss its answer. */
void connection_close(struct connection *connection)
{
    char unwanted[16 * KIB];
    const struct timeval linger = {.tv_sec = LINGER_MS / 1000};
    setsockopt(connection->fd, SOL_SOCKET, SO_RCVTIMEO, &linger, sizeof linger);
    if (connection->tls)
        SSL_shutdown(connection->tls);
    shutdown(connection->fd, SHUT_WR);
    for (uint64_t end = monotonic_ms() + LINGER_MS;
         monotonic_ms() < end && read(connection->fd, unwanted, sizeof unwanted) > 0;)
        continue;
    SSL_free(connection->tls);
    close_fd(&connection->fd);
    forget_request(connection);
    buffer_free(&connection->in);
}

static ssize_t receive(struct connection *connection, void *bytes, size_t capacity)
{
    return connection->tls ? SSL_read(connection->tls, bytes, (int)MIN(capacity, INT_MAX))
                           : read(connection->fd, bytes, capacity);
}

static bool receive_more(struct connection *connection)
{
    ssize_t count = receive(connection, buffer_reserve(&connection->in, READ_SIZE), READ_SIZE);
    connection->in.length += (size_t)MAX(count, 0);
    return count > 0;
}

ssize_t connection_read(struct connection *connection, void *bytes, size_t capacity)
{
    size_t length = MIN(capacity, connection->in.length);
    if (length == 0)
        return receive(connection, bytes, capacity);
    memcpy(bytes, buffer_bytes(&connection->in), length);
    buffer_consume(&connection->in, length);
    return (ssize_t)length;
}

bool connection_has_unread(const struct connection *connection)
{
    return connection->in.length > 0 || (connection->tls && SSL_pending(connection->tls) > 0);
}

bool connection_write(struct connection *connection, const void *bytes, size_t length)
{
    size_t written;
    bool is_written = connection->tls ? SSL_write_ex(connection->tls, bytes, length, &written) == 1
                                      : write_all(connection->fd, bytes, length);
    connection->is_last |= !is_written;
    return is_written;
}

/* A head, or trailers. */
static enum http_fault take_section(struct connection *connection, struct buffer *section)
{
    size_t scanned = 0, size;
    enum http_fault fault;
    while (!(fault = http1_find_section(&connection->in, &scanned, &size)) && size == 0)
        if (!receive_more(connection))
            return FAULT_CUT_SHORT;
    if (!fault) {
        buffer_append(section, buffer_bytes(&connection->in), size);
        buffer_consume(&connection->in, size);
    }
    return fault;
}

bool connection_next_request(struct connection *connection)
{
    const struct http_message *message = &connection->head.message;
    forget_request(connection);
    connection->has_replied = connection->is_after_chunk = false;
    enum http_fault fault = take_section(connection, &connection->section);
    if (fault == FAULT_CUT_SHORT)
        return false;
    if (!fault)
        fault = http1_parse_head(buffer_text(&connection->section), true, &connection->options,
                                 &connection->fields, &connection->head);
    if (fault || connection->head.is_old) {
        connection->is_last = true;
        reply_error(connection, http_fault_status(fault), "%s",
                    fault ? http_fault_text(fault) : "only HTTP/1.1 is spoken here");
        return false;
    }
    size_t length = strcspn(message->target, "?");
    form_decode(message->target, length, false, &connection->path);
    connection->query = form_parse_query(message->target + length + (message->target[length] != 0));
    connection->body_left = message->has_length ? message->length : 0;
    connection->body_has_ended = !message->has_body;
    connection->awaits_consent = !strcasecmp(request_header(connection, "expect"), "100-continue");
    connection->is_last = message->last;
    return true;
}

const char *request_header(const struct connection *connection, const char *name)
{
    const char *value = fields_find(connection->head.message.fields, name);
    return value ? value : "";
}

static bool begin_chunk(struct connection *connection)
{
    AUTO_BUFFER struct buffer trailers = {0};
    size_t size = 0;
    while (connection->is_after_chunk && connection->in.length < 2)
        if (!receive_more(connection))
            return false;
    if (connection->is_after_chunk && memcmp(buffer_bytes(&connection->in), "\r\n", 2) != 0)
        return false;
    buffer_consume(&connection->in, connection->is_after_chunk ? 2 : 0);
    connection->is_after_chunk = true;
    while (size == 0)
        if (http1_parse_chunk_line(&connection->in, &size, &connection->body_left) ||
            (size == 0 && !receive_more(connection)))
            return false;
    buffer_consume(&connection->in, size);
    connection->body_has_ended =
        connection->body_left == 0 && take_section(connection, &trailers) == FAULT_NONE;
    return connection->body_left > 0 || connection->body_has_ended;
}

ssize_t request_read_some(struct connection *connection, void *bytes, size_t capacity)
{
    static const char consent[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (connection->awaits_consent && !connection->body_has_ended)
        connection_write(connection, consent, strlen(consent));
    connection->awaits_consent = false;
    if (!connection->body_has_ended && connection->body_left == 0 && !begin_chunk(connection))
        return -1;
    if (connection->body_has_ended)
        return 0;
    ssize_t count = connection_read(connection, bytes, MIN(capacity, connection->body_left));
    if (count <= 0)
        return -1;
    connection->body_left -= (uint64_t)count;
    connection->body_has_ended = connection->body_left == 0 && !connection->head.is_chunked;
    return count;
}

bool request_read_all(struct connection *connection, struct buffer *body)
{
    ssize_t count = 0;
    while (body->length + connection->body_left <= JSON_BODY_MAX &&
           (count = request_read_some(connection, buffer_reserve(body, READ_SIZE), READ_SIZE)) > 0)
        body->length += (size_t)count;
    if (count < 0)
        reply_error(connection, 400, "the body is malformed, or cut short");
    else if (!connection->body_has_ended)
        reply_error(connection, 413, "the body is over %zu MiB", JSON_BODY_MAX / MIB);
    return connection->body_has_ended;
}

json_t *request_read_json(struct connection *connection)
{
    AUTO_BUFFER struct buffer body = {0};
    if (!request_read_all(connection, &body))
        return NULL;
    AUTO_JSON json_t *value =
        body.length ? json_loadb(buffer_text(&body), body.length, 0, NULL) : json_object();
    if (json_is_object(value))
        return json_incref(value);
    reply_error(connection, 400, "the body is not a JSON object, or has \\u0000 in a string");
    return NULL;
}

/* A body may be a guest's, so no browser is to take it for a page of this origin. */
static void write_head(struct connection *connection, struct http_message *head, const char *type,
                       const struct field *more, struct buffer *out)
{
    AUTO_BUFFER struct buffer fields = {0};
    if (type)
        fields_add(&fields, "Content-Type", type);
    fields_add(&fields, "X-Content-Type-Options", "nosniff");
    fields_add(&fields, "Content-Security-Policy", "sandbox; default-src 'none'");
    if (more)
        fields_add(&fields, more->name, more->value);
    head->fields = fields_of(&fields);
    connection->has_replied = true;
    http1_write_head(out, head, type && !head->has_length, connection->is_last);
    head->fields = (struct fields){0};
}

void reply_json(struct connection *connection, uint16_t status, json_t *body,
                const struct field *header)
{
    AUTO_JSON json_t *owned = body;
    AUTO_BUFFER struct buffer text = {0}, out = {0};
    if (owned)
        json_serialise(owned, false, &text);
    struct http_message head = {
        .status = status, .has_length = status != 204, .length = text.length};
    connection->is_last |= !connection->body_has_ended;
    write_head(connection, &head, owned ? "application/json" : NULL, header, &out);
    buffer_append(&out, buffer_text(&text), text.length);
    connection_write(connection, buffer_bytes(&out), out.length);
}

void reply_error(struct connection *connection, uint16_t status, const char *format, ...)
{
    static const struct field final = {"Should-Retry", "false"};
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (connection->has_replied)
        connection->is_last = true;
    else
        reply_json(connection, status,
                   json_pack("{si so}", "code", status, "message", json_text(text)),
                   status == 429 ? NULL : &final);
}

void reply_failure(struct connection *connection, const struct error *error)
{
    static const uint16_t statuses[] = {
        [ERROR_FAILED] = 500,      [ERROR_INVALID] = 400,     [ERROR_NOT_FOUND] = 404,
        [ERROR_EXISTS] = 409,      [ERROR_NOT_RUNNING] = 409, [ERROR_BUSY] = 429,
        [ERROR_QUARANTINED] = 403, [ERROR_CONFLICT] = 409,    [ERROR_DAMAGED] = 500,
        [ERROR_NO_SPACE] = 507,    [ERROR_LOST] = 410};
    reply_error(connection, statuses[error->code], "%s", error->text);
}

bool reply_head(struct connection *connection, struct http_message *head, const char *type,
                const struct field *header)
{
    AUTO_BUFFER struct buffer out = {0};
    connection->is_last |= !connection->body_has_ended;
    write_head(connection, head, type, header, &out);
    return connection_write(connection, buffer_bytes(&out), out.length);
}

bool reply_begin(struct connection *connection, uint16_t status, const char *type)
{
    return reply_head(connection, &(struct http_message){.status = status}, type, NULL);
}

bool reply_piece(struct connection *connection, const void *bytes, size_t length)
{
    AUTO_BUFFER struct buffer out = {0};
    if (length > 0)
        http1_write_chunk(&out, bytes, length);
    else
        http1_write_last_chunk(&out, (struct fields){0});
    return connection_write(connection, buffer_bytes(&out), out.length);
}
