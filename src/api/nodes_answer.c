#include "api/nodes_answer.h"

#include "api/scope.h"
#include "base/text.h"

static bool check_object(const struct nodes_answer *answer, json_t *object)
{
    static const char *const ids[] = {"sandboxID", "snapshotID", "buildID"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        if (value_at(object, ids[i]) && !id_is_in_scope(text_at(object, ids[i]), answer->scope))
            return false;
    if (value_at(object, "buildID"))
        json_object_set(object, "templateID", value_at(object, "buildID"));
    if (value_at(object, "sandboxID") || value_at(object, "domain"))
        json_object_set_new(object, "domain", json_string(answer->domain));
    return !value_at(object, "url") || text_starts_with(text_at(object, "url"), answer->upload_url);
}

/* Only a fork's answer is a list, with a `sandbox` or an `error` for each. */
static bool check_body(const struct nodes_answer *answer, json_t *body)
{
    json_t *each;
    size_t index;
    json_array_foreach (body, index, each)
        if (!check_object(answer, value_at(each, "sandbox")))
            return false;
    return check_object(answer, body);
}

static const struct field *retry_advice(uint16_t status)
{
    static const struct field final = {"Should-Retry", "false"};
    return status >= 400 && status != 429 ? &final : NULL;
}

static bool pass_checked_body(struct nodes_answer *answer)
{
    if (answer->received.length < answer->body_size)
        return true;
    AUTO_JSON json_t *body =
        json_loadb(buffer_text(&answer->received), answer->body_size, JSON_REJECT_DUPLICATES, NULL);
    if (answer->body_size == 0 || (body && answer->status != 204 && check_body(answer, body)))
        reply_json(answer->relay.connection, answer->status, json_incref(body),
                   retry_advice(answer->status));
    return false;
}

/* A node can redirect nobody, and sets no header but the body's type and length. */
static bool take_head(struct nodes_answer *answer, size_t size)
{
    AUTO_BUFFER struct buffer section = {0}, options = {0}, fields = {0};
    struct http1_head head;
    buffer_append(&section, buffer_bytes(&answer->received), size);
    buffer_consume(&answer->received, size);
    if (http1_parse_head(buffer_text(&section), false, &options, &fields, &head))
        return false;
    uint16_t status = head.message.status;
    const char *type = fields_find(head.message.fields, "content-type");
    bool is_framed =
        head.message.has_length || status == 204 || (head.is_chunked && !answer->scope);
    if (!is_framed || !(status / 100 == 2 || status / 100 == 4 || status / 100 == 5) ||
        (answer->scope && head.message.length > JSON_BODY_MAX))
        return false;
    answer->status = status;
    answer->body_size = head.message.length;
    struct http_message ours = {
        .status = status, .has_length = head.message.has_length, .length = head.message.length};
    if (head.is_chunked && !type)
        type = "application/octet-stream";
    return answer->scope || reply_head(answer->relay.connection, &ours, type, retry_advice(status));
}

bool nodes_answer_take(struct relay *relay, const uint8_t *bytes, size_t length)
{
    struct nodes_answer *answer = CONTAINER_OF(relay, struct nodes_answer, relay);
    struct buffer *received = &answer->received;
    size_t size = 0;
    buffer_append(received, bytes, length);
    if (!answer->status && http1_find_section(received, &answer->scanned, &size))
        return false;
    if (!answer->status && (size == 0 || !take_head(answer, size)))
        return size == 0;
    if (answer->scope)
        return pass_checked_body(answer);
    bool is_written = received->length == 0 ||
                      connection_write(relay->connection, buffer_bytes(received), received->length);
    buffer_consume(received, received->length);
    return is_written;
}

void nodes_answer_finish(struct nodes_answer *answer)
{
    reply_error(answer->relay.connection, 502, "the sandbox's node gave no usable answer");
    buffer_free(&answer->received);
}
