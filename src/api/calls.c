#include "api/calls.h"

#include <openssl/evp.h>
#include <poll.h>
#include <unistd.h>

#include "base/bytes.h"
#include "operations/operations.h"

void call_begin_words(const struct request *request, const char *verb, const char *user,
                      struct strings *words)
{
    const json_t *entry = request->sandbox.entry;
    const char *own = *text_at(entry, "user") ? text_at(entry, "user") : "user";
    strings_add(words, verb);
    strings_add(words, *user ? user : own);
    strings_add(words, text_at(entry, "workdir"));
}

int call_open(struct request *request, const struct strings *words)
{
    AUTO_BUFFER struct buffer record = {0};
    struct error error;
    for (size_t i = 0; i < words->count; i++)
        buffer_append(&record, words->items[i], strlen(words->items[i]) + 1);
    if (record.length > CALL_WORDS_MAX) {
        reply_error(request->connection, 413, "the call's words are over %zu MiB",
                    CALL_WORDS_MAX / MIB);
        return -1;
    }
    int tunnel = operation_open_tunnel(&request->sandbox.stored, 0, &error);
    if (tunnel >= 0)
        (void)!call_write_record(tunnel, buffer_bytes(&record), record.length);
    else if (error.code == ERROR_NOT_RUNNING)
        reply_error(request->connection, 502, "The sandbox was not found");
    else
        reply_failure(request->connection, &error);
    return tunnel;
}

bool call_send_body(int tunnel, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += CALL_RECORD_MAX)
        if (!call_write_record(tunnel, (const uint8_t *)bytes + at,
                               MIN(length - at, CALL_RECORD_MAX)))
            return false;
    return call_write_record(tunnel, "", 0);
}

/* A guest may be silent for ever, or stop in the middle of a record. Nobody waits for it longer
 * than the client does. */
static bool read_while_wanted(const struct request *request, int tunnel, void *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        struct pollfd either[] = {{tunnel, POLLIN, 0}, {request->connection->fd, POLLRDHUP, 0}};
        ssize_t count = poll(either, COUNT_OF(either), -1) > 0 && !either[1].revents
                            ? read(tunnel, (uint8_t *)bytes + at, length - at)
                            : -1;
        if (count <= 0)
            return false;
        at += (size_t)count;
    }
    return true;
}

bool call_next_record(const struct request *request, int tunnel, size_t limit, struct buffer *out)
{
    uint8_t head[4];
    buffer_consume(out, out->length);
    if (!read_while_wanted(request, tunnel, head, sizeof head))
        return false;
    struct reader in = reader_of(head, sizeof head);
    size_t length = take_le32(&in);
    if (length > limit || !read_while_wanted(request, tunnel, buffer_reserve(out, length), length))
        return false;
    out->length = length;
    return true;
}

/* A guest can redirect nobody, and cannot leave out a body that the framing promises. */
uint16_t call_await_status(const struct request *request, int tunnel)
{
    AUTO_BUFFER struct buffer record = {0};
    if (!call_next_record(request, tunnel, 2, &record))
        return 0;
    struct reader in = reader_of(buffer_bytes(&record), record.length);
    uint16_t status = take_le16(&in);
    return status == 200 || (status >= 400 && status < 600) ? status : 0;
}

/* An answer that the guest did not finish is left unfinished, and the client sees that. */
void call_relay_body(struct request *request, int tunnel, uint16_t status, const char *type)
{
    AUTO_BUFFER struct buffer record = {0};
    struct connection *connection = request->connection;
    if (!status) {
        reply_error(connection, 502, "The sandbox was not found, or did not answer");
        return;
    }
    bool is_well = reply_begin(connection, status, status == 200 ? type : "application/json");
    do
        is_well = is_well && call_next_record(request, tunnel, CALL_RECORD_MAX, &record) &&
                  reply_piece(connection, buffer_bytes(&record), record.length);
    while (is_well && record.length > 0);
    connection->is_last |= !is_well;
}

void call_relay(struct request *request, int tunnel, const char *type)
{
    AUTO_CLOSE int owned = tunnel;
    if (owned >= 0)
        call_relay_body(request, owned, call_await_status(request, owned), type);
}

bool base64_to_bytes(const char *text, struct buffer *out)
{
    AUTO_BUFFER struct buffer padded = {0};
    size_t digits = strcspn(text, "=");
    for (size_t i = 0; i < digits; i++)
        buffer_append(&padded, text[i] == '-' ? "+" : text[i] == '_' ? "/" : &text[i], 1);
    buffer_append(&padded, "===", -digits % 4);
    if (digits % 4 == 1 ||
        EVP_DecodeBlock(buffer_reserve(out, padded.length), (const uint8_t *)buffer_text(&padded),
                        (int)padded.length) < 0)
        return false;
    out->length += digits * 3 / 4;
    return true;
}
