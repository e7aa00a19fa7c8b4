#include "courier/reply.h"

#include <strings.h>

#include "base/text.h"

void reply_tell(struct conversation *conversation, struct http_message message)
{
    http_message_encode(&message, conversation->to_inspector);
}

static void tell_data(struct conversation *conversation, uint32_t stream, const uint8_t *bytes,
                      size_t length)
{
    for (size_t done = 0; done < length; done += HTTP_DATA_MAX)
        reply_tell(conversation, (struct http_message){.type = HTTP_DATA,
                                                       .stream = stream,
                                                       .data = bytes + done,
                                                       .size = MIN(length - done, HTTP_DATA_MAX)});
}

void reply_with_text(struct conversation *conversation, uint32_t stream, uint16_t status,
                     bool is_last, const char *method, const char *line)
{
    AUTO_BUFFER struct buffer fields = {0};
    char escaped[sizeof(struct error)], body[sizeof escaped + 16];
    text_escape(escaped, sizeof escaped, line, strlen(line));
    text_format(body, sizeof body, "bulkhead: %s\n", escaped);
    fields_add(&fields, "Content-Type", "text/plain; charset=utf-8");
    fields_add(&fields, "Cache-Control", "no-store");
    const struct http_message head = {.type = HTTP_HEAD,
                                      .stream = stream,
                                      .status = status,
                                      .has_body = !text_equal(method, "HEAD"),
                                      .has_length = true,
                                      .length = strlen(body),
                                      .last = is_last,
                                      .fields = fields_of(&fields)};
    reply_tell(conversation, head);
    if (!head.has_body)
        return;
    tell_data(conversation, stream, (const uint8_t *)body, strlen(body));
    reply_tell(conversation, (struct http_message){.type = HTTP_END, .stream = stream});
}

/* Cuts off a range's margins. The guest will never credit those, so we do. */
static void tell_masked(struct conversation *conversation, struct exchange *exchange,
                        struct buffer *masked)
{
    struct byte_range *range = &exchange->range;
    size_t whole = masked->length;
    if (range->is_widened) {
        size_t skipped = (size_t)MIN(range->skip, masked->length);
        buffer_consume(masked, skipped);
        masked->length = (size_t)MIN(range->keep, masked->length);
        range->skip -= skipped;
        range->keep -= masked->length;
        const struct http_message credit = {.type = HTTP_CREDIT,
                                            .stream = exchange->stream,
                                            .number = (uint32_t)(whole - masked->length)};
        conversation->upstream->send(conversation->upstream, &credit);
    }
    tell_data(conversation, exchange->stream, buffer_bytes(masked), masked->length);
}

static bool is_compressed(struct fields rest)
{
    for (struct field field; fields_next(&rest, &field);)
        if ((strcasecmp(field.name, "content-encoding") == 0 ||
             strcasecmp(field.name, "grpc-encoding") == 0) &&
            *field.value && strcasecmp(field.value, "identity") != 0)
            return true;
    return false;
}

static bool could_hide_secret(const struct conversation *conversation, const char *cause,
                              struct error *why)
{
    return fail(why, "%s, and could hide a secret; to pass it on anyway: --no-masking %s", cause,
                conversation->name);
}

static bool narrow(struct exchange *exchange, struct http_message *head, struct range_text *out)
{
    const char *given = fields_find(head->fields, "content-range");
    const char *type = fields_find(head->fields, "content-type");
    bool is_of_bytes =
        (given && strcasestr(given, "bytes")) || (type && strcasestr(type, "byteranges"));
    uint64_t length = 0;
    exchange->range.is_widened &= head->status == 206;
    if (head->status != 206 || !exchange->had_range || !(exchange->range.is_widened || is_of_bytes))
        return true;
    enum narrowing outcome = exchange->range.is_widened
                                 ? byte_range_narrow(&exchange->range, given, &length, out)
                                 : NOT_AS_ASKED;
    if (outcome == NOT_AS_ASKED ||
        (outcome == NARROWED && head->has_length && head->length != length))
        return false;
    head->status = outcome == NARROWED ? 206 : 416;
    head->has_length = true;
    head->length = exchange->range.keep;
    return true;
}

static enum body_kind kind_of(const struct http_message *head)
{
    const char *type = fields_find(head->fields, "content-type");
    if (head->websocket)
        return BODY_WEBSOCKET;
    return type && text_starts_with(type, "application/grpc") ? BODY_GRPC : BODY_PLAIN;
}

/* Alt-Svc would send the guest after QUIC, and a digest of a wider range would not hold. */
static void copy_fields(struct fields rest, const struct range_text *range, struct buffer *out)
{
    for (struct field field; fields_next(&rest, &field);) {
        bool is_digest = strcasecmp(field.name, "content-md5") == 0 ||
                         strcasecmp(field.name, "content-digest") == 0;
        if (range->text[0] && strcasecmp(field.name, "content-range") == 0)
            field.value = range->text;
        if (strcasecmp(field.name, "alt-svc") != 0 && !(range->text[0] && is_digest))
            fields_add(out, field.name, field.value);
    }
}

static bool pass_fields(struct conversation *conversation, struct exchange *exchange,
                        struct http_message message, struct error *why)
{
    AUTO_BUFFER struct buffer fields = {0};
    struct range_text range = {""};
    bool is_final = message.type == HTTP_HEAD && (message.status >= 200 || message.websocket);
    bool may_echo = exchange->secrets_used & exchange->filter.mask.secrets;
    if (is_final && may_echo && message.has_body && is_compressed(message.fields))
        return could_hide_secret(conversation, "it is compressed although it was asked not to be",
                                 why);
    if (is_final && !narrow(exchange, &message, &range))
        return could_hide_secret(conversation, "its range is not the one that was asked for", why);
    copy_fields(message.fields, &range, &fields);
    mask_whole(&exchange->filter.mask, buffer_bytes(&fields), fields.length);
    message.fields = fields_of(&fields);
    enum http_fault fault = http_message_check(&message);
    if (fault)
        return fail(why, "%s", http_fault_text(fault));
    if (is_final) {
        exchange->filter.kind = kind_of(&message);
        exchange->reply_begun = true;
    }
    exchange->reply_ended = message.type == HTTP_END || (is_final && !message.has_body);
    reply_tell(conversation, message);
    return true;
}

bool reply_pass(struct conversation *conversation, struct exchange *exchange,
                const struct http_message *message, struct error *why)
{
    AUTO_BUFFER struct buffer masked = {0};
    if (message->type == HTTP_HEAD)
        return pass_fields(conversation, exchange, *message, why);
    if (message->type == HTTP_END) {
        body_filter_finish(&exchange->filter, &masked);
        tell_masked(conversation, exchange, &masked);
        if (exchange->range.is_widened && exchange->range.keep > 0)
            return fail(why, "its body is shorter than its range");
        return pass_fields(conversation, exchange, *message, why);
    }
    if (!exchange->filter.mask.secrets) {
        reply_tell(conversation, *message);
        return true;
    }
    if (!body_filter_feed(&exchange->filter, message->data, message->size, &masked))
        return could_hide_secret(conversation, "a WebSocket frame is compressed or malformed", why);
    tell_masked(conversation, exchange, &masked);
    return true;
}

void reply_pause(struct conversation *conversation, struct exchange *exchange)
{
    AUTO_BUFFER struct buffer masked = {0};
    body_filter_pause(&exchange->filter, &masked);
    tell_masked(conversation, exchange, &masked);
}
