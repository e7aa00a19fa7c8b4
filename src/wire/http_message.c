#include "wire/http_message.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "wire/codec.h"
#include "wire/inspection_message.h"

enum {
    FIXED_PARTS_MAX = 64,
    MESSAGE_MAX = MAX(HTTP_HEAD_MAX, HTTP_DATA_MAX) + FIXED_PARTS_MAX,
};

bool http_is_token(const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789!#$%&'*+-.^_`|~";
    return text[0] && !text[strspn(text, allowed)];
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

bool http_is_value(const char *text)
{
    const char *at = text;
    for (; *at; at++)
        if (((uint8_t)*at < ' ' && *at != '\t') || *at == 0x7f)
            return false;
    return at == text || !(is_blank(text[0]) || is_blank(at[-1]));
}

static bool is_visible(const char *text)
{
    while ((uint8_t)*text > ' ' && *text != 0x7f)
        text++;
    return !*text;
}

bool http_names_alike(const char *name, const char *known)
{
    for (; *name && *known; name++, known++)
        if (*known == '-' ? isalnum((uint8_t)*name) : (*name | 0x20) != *known)
            return false;
    return !*name && !*known;
}

bool http_field_is_reserved(const char *name)
{
    static const char *const reserved[] = {"connection",       "content-length",   "host",
                                           "keep-alive",       "proxy-connection", "upgrade",
                                           "transfer-encoding"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (http_names_alike(name, reserved[i]))
            return true;
    return strcasecmp(name, "http2-settings") == 0;
}

bool fields_next(struct fields *rest, struct field *out)
{
    const char *name_end = rest->length ? memchr(rest->bytes, 0, rest->length) : NULL;
    if (!name_end)
        return false;
    size_t left = rest->length - (size_t)(name_end + 1 - rest->bytes);
    const char *value_end = memchr(name_end + 1, 0, left);
    if (!value_end)
        return false;
    *out = (struct field){rest->bytes, name_end + 1};
    *rest = (struct fields){value_end + 1, left - (size_t)(value_end - name_end)};
    return true;
}

const char *fields_find(struct fields fields, const char *name)
{
    for (struct field field; fields_next(&fields, &field);)
        if (strcasecmp(field.name, name) == 0)
            return field.value;
    return NULL;
}

void fields_add(struct buffer *fields, const char *name, const char *value)
{
    buffer_append(fields, name, strlen(name) + 1);
    buffer_append(fields, value, strlen(value) + 1);
}

static enum http_fault check_request_line(const struct http_message *head)
{
    bool asks_server = text_equal(head->target, "*") && text_equal(head->method, "OPTIONS");
    if (strcasecmp(head->method, "CONNECT") == 0 || (head->websocket && head->has_body) ||
        (head->websocket && !text_equal(head->method, "GET")))
        return FAULT_TUNNEL;
    if (http_is_token(head->method) && strlen(head->method) >= METHOD_SIZE)
        return FAULT_METHOD;
    if (!http_is_token(head->method) || !(head->target[0] == '/' || asks_server) ||
        !is_visible(head->target) || strchr(head->target, '#'))
        return FAULT_START_LINE;
    if (!is_visible(head->authority))
        return FAULT_HOST;
    return !head->has_body && head->has_length && head->length ? FAULT_FRAMING : FAULT_NONE;
}

enum http_fault http_message_check(const struct http_message *message)
{
    bool is_request = message->type == HTTP_HEAD && !message->status;
    size_t size = message->fields.length, count = 0;
    struct fields rest = message->fields;
    for (struct field field; fields_next(&rest, &field); count++)
        if (!http_is_token(field.name) || !http_is_value(field.value) ||
            http_field_is_reserved(field.name))
            return FAULT_FIELD;
    if (rest.length)
        return FAULT_FIELD;
    if (is_request)
        size += strlen(message->method) + strlen(message->target) + strlen(message->authority);
    if (size > HTTP_HEAD_MAX || count > HTTP_FIELDS_MAX)
        return FAULT_TOO_LARGE;
    if (is_request)
        return check_request_line(message);
    if (message->type != HTTP_HEAD)
        return FAULT_NONE;
    if (message->status < 100 || message->status > 999)
        return FAULT_START_LINE;
    return message->websocket != (message->status == 101) ? FAULT_TUNNEL : FAULT_NONE;
}

const char *http_fault_text(enum http_fault fault)
{
    static const char *const texts[HTTP_FAULTS] = {
        [FAULT_NONE] = "it breaks the rules of HTTP/2",
        [FAULT_START_LINE] = "its first line is not HTTP",
        [FAULT_VERSION] = "it is neither HTTP/1.0 nor HTTP/1.1, nor HTTP/2 agreed in TLS",
        [FAULT_FIELD] = "a header has a forbidden character, is folded, or does not end in CRLF",
        [FAULT_TOO_LARGE] = "its head is over 64 KiB or has over 256 headers",
        [FAULT_FRAMING] = "its length is ambiguous; it needs one Content-Length, or to be chunked",
        [FAULT_CHUNK] = "its chunks are not well formed",
        [FAULT_HOST] = "it must name exactly one host",
        [FAULT_TUNNEL] = "the only tunnel that can be inspected is a WebSocket, opened with GET",
        [FAULT_CUT_SHORT] = "the connection ended before it did",
        [FAULT_SERVER_NAME] = "its TLS handshake names another host than the one dialled",
        [FAULT_DISTRUST] = "the client does not trust the sandbox's CA, /etc/bulkhead/ca.pem",
        [FAULT_LONG_TARGET] = "its first line is over 64 KiB",
        [FAULT_METHOD] = "its method has over 31 characters",
        [FAULT_CODING] = "its Transfer-Encoding is not chunked, the only one that can be inspected",
    };
    return texts[fault];
}

uint16_t http_fault_status(enum http_fault fault)
{
    static const uint16_t statuses[HTTP_FAULTS] = {[FAULT_LONG_TARGET] = 414,
                                                   [FAULT_TOO_LARGE] = 431,
                                                   [FAULT_METHOD] = 501,
                                                   [FAULT_CODING] = 501};
    return statuses[fault] ? statuses[fault] : 400;
}

/* Decoding points into the input. */
static const void *describe_span(struct codec *codec, const void *bytes, size_t *length)
{
    uint32_t size = (uint32_t)*length;
    codec_number(codec, &size);
    if (codec->out) {
        put_bytes(codec->out, bytes, size);
        return bytes;
    }
    bytes = take(codec->in, size);
    *length = bytes ? size : 0;
    return bytes;
}

static void describe_string(struct codec *codec, const char **text)
{
    size_t size = codec->out ? strlen(*text) + 1 : 0;
    *text = describe_span(codec, *text, &size);
    codec_require(codec, size > 0 && strnlen(*text, size) == size - 1);
}

static void describe_head(struct codec *codec, struct http_message *head)
{
    codec_number(codec, &head->status);
    codec_flag(codec, &head->has_body);
    codec_flag(codec, &head->has_length);
    codec_number(codec, &head->length);
    codec_require(codec, head->length <= INT64_MAX);
    codec_flag(codec, &head->websocket);
    codec_flag(codec, &head->last);
    if (head->status)
        return;
    describe_string(codec, &head->method);
    describe_string(codec, &head->target);
    describe_string(codec, &head->authority);
}

static void describe(struct codec *codec, struct http_message *message)
{
    codec_choice(codec, &message->type, HTTP_MESSAGE_TYPES);
    codec_number(codec, &message->stream);
    codec_require(codec, message->stream <= INT32_MAX);
    if (message->type == HTTP_OPEN || message->type == HTTP_OPENED) {
        codec_flag(codec, &message->secure);
        codec_choice(codec, &message->versions, (HTTP_1 | HTTP_2) + 1);
        codec_require(codec, message->versions != 0);
    } else if (message->type == HTTP_HEAD || message->type == HTTP_END) {
        if (message->type == HTTP_HEAD)
            describe_head(codec, message);
        message->fields.bytes =
            describe_span(codec, message->fields.bytes, &message->fields.length);
    } else if (message->type == HTTP_DATA) {
        message->data = describe_span(codec, message->data, &message->size);
        codec_require(codec, message->size > 0 && message->size <= HTTP_DATA_MAX);
    } else {
        codec_number(codec, &message->number);
        codec_require(codec, message->type != HTTP_FAULT || message->number < HTTP_FAULTS);
    }
}

void http_message_encode(const struct http_message *message, struct buffer *out)
{
    struct http_message copy = *message;
    size_t room = FIXED_PARTS_MAX + message->size + message->fields.length;
    if (message->type == HTTP_HEAD && !message->status)
        room += strlen(message->method) + strlen(message->target) + strlen(message->authority);
    struct writer writer = writer_of(buffer_reserve(out, room), room);
    struct writer prefix = writer_of(put_space(&writer, sizeof(uint32_t)), sizeof(uint32_t));
    describe(&(struct codec){.out = &writer}, &copy);
    put_le32(&prefix, writer.used - sizeof(uint32_t));
    out->length += writer.used;
}

long http_message_decode(const uint8_t *bytes, size_t length, struct http_message *out)
{
    struct reader whole = reader_of(bytes, length);
    size_t size = take_le32(&whole);
    if (size > MESSAGE_MAX)
        return -1;
    struct reader reader = reader_of(take(&whole, size), size);
    if (whole.failed)
        return 0;
    *out = (struct http_message){0};
    describe(&(struct codec){.in = &reader}, out);
    bool is_valid = reader_finished(&reader) && http_message_check(out) == FAULT_NONE;
    return is_valid ? (long)(length - whole.left) : -1;
}
