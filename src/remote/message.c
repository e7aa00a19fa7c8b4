#include "remote/message.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/bytes.h"
#include "base/loop.h"
#include "base/text.h"

enum {
    LENGTH_SIZE = 4
};

bool message_send(int fd, json_t *message)
{
    AUTO_JSON json_t *owned = message;
    AUTO_BUFFER struct buffer bytes = {0};
    json_object_set_new(owned, "schema", json_integer(JSON_SCHEMA));
    buffer_append(&bytes, (uint8_t[LENGTH_SIZE]){0}, LENGTH_SIZE);
    json_serialise(owned, false, &bytes);
    struct writer length = writer_of(buffer_bytes(&bytes), LENGTH_SIZE);
    put_le32(&length, bytes.length - LENGTH_SIZE);
    return send(fd, buffer_bytes(&bytes), bytes.length, MSG_NOSIGNAL) == (ssize_t)bytes.length;
}

/* The deadline is for the whole, so a peer gains nothing by sending slowly. */
static bool read_by(int fd, uint64_t deadline, size_t length, struct buffer *out,
                    struct error *error)
{
    while (out->length < length) {
        uint64_t now = monotonic_ms();
        size_t step = MIN(length - out->length, 64 * KIB);
        if (now >= deadline ||
            poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)MIN(deadline - now, INT32_MAX)) == 0)
            return fail(error, "it does not answer");
        ssize_t count = recv(fd, buffer_reserve(out, step), step, 0);
        if (count <= 0)
            return fail(error, "it hung up");
        out->length += (size_t)count;
    }
    return true;
}

json_t *message_receive(int fd, uint64_t timeout_ms, struct error *error)
{
    AUTO_BUFFER struct buffer head = {0}, text = {0};
    uint64_t deadline = monotonic_ms() + timeout_ms;
    if (!read_by(fd, deadline, LENGTH_SIZE, &head, error))
        return NULL;
    struct reader in = reader_of(buffer_bytes(&head), head.length);
    size_t length = take_le32(&in);
    if (length > MESSAGE_MAX) {
        error_set(error, "its message is over %zu MiB", MESSAGE_MAX / MIB);
        return NULL;
    }
    if (!read_by(fd, deadline, length, &text, error))
        return NULL;
    AUTO_JSON json_t *message =
        json_loadb(buffer_text(&text), length, JSON_REJECT_DUPLICATES, NULL);
    if (number_at(message, "schema") == JSON_SCHEMA)
        return json_incref(message);
    error_set(error, "its message is damaged, or from a newer Bulkhead");
    return NULL;
}

json_t *message_refusal(const struct error *error)
{
    return json_pack("{so ss}", "error", json_text(error->text), "error_code",
                     error_code_name(error->code));
}

/* Whether a sandbox is lost is for Nomad to say, so that code is not taken. */
bool message_check(const json_t *answer, struct error *error)
{
    if (!value_at(answer, "error"))
        return true;
    error_set(error, "%s", text_at(answer, "error"));
    for (enum error_code code = ERROR_FAILED; code < ERROR_LOST; code++)
        if (text_equal(error_code_name(code), text_at(answer, "error_code")))
            error->code = code;
    return false;
}
