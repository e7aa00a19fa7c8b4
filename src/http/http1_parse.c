#include <strings.h>

#include "base/text.h"
#include "http/http1_syntax.h"

enum {
    CHUNK_LINE_MAX = KIB,
    CHUNK_DIGITS_MAX = 16,
};

enum http_fault http1_find_section(const struct buffer *in, size_t *scanned, size_t *size)
{
    const uint8_t *bytes = buffer_bytes(in);
    *size = 0;
    for (; *scanned < in->length; ++*scanned) {
        size_t at = *scanned;
        if (at >= HTTP_HEAD_MAX)
            return memchr(bytes, '\n', at) ? FAULT_TOO_LARGE : FAULT_LONG_TARGET;
        if (bytes[at] == '\0' || (bytes[at] == '\n') != (at > 0 && bytes[at - 1] == '\r'))
            return FAULT_FIELD;
        if (bytes[at] == '\n' && (at == 1 || bytes[at - 2] == '\n')) {
            *size = at + 1;
            *scanned = 0;
            break;
        }
    }
    return FAULT_NONE;
}

/* In a section every CR ends a line, and the last line is empty. */
static char *cut_line(char **rest)
{
    char *line = *rest, *end = rawmemchr(line, '\r');
    *end = '\0';
    *rest = end + 2;
    return line;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';
    return text;
}

/* A folded line, or a space before the colon, leaves a name that is no token. */
static bool split_field(char *line, struct field *out)
{
    char *colon = strchr(line, ':');
    if (!colon)
        return false;
    *colon = '\0';
    *out = (struct field){line, trim(colon + 1)};
    return http_is_token(out->name) && http_is_value(out->value);
}

static bool list_has(const char *list, const char *word)
{
    for (size_t length; *(list += strspn(list, ", \t")); list += length) {
        length = strcspn(list, ", \t");
        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static bool has_option(struct buffer *options, const char *word)
{
    return options->length > 0 && list_has(buffer_text(options), word);
}

static enum http_fault parse_version(const char *version, struct http1_head *out)
{
    if (!version || !text_starts_with(version, "HTTP/"))
        return FAULT_START_LINE;
    out->message.last = out->is_old = text_equal(version, "HTTP/1.0");
    return out->is_old || text_equal(version, "HTTP/1.1") ? FAULT_NONE : FAULT_VERSION;
}

/* RFC 9112 3.2.2. The authority moves back over the scheme, to make room for its terminator. */
static char *cut_authority(char *target, struct http_message *head)
{
    size_t scheme = strncasecmp(target, "https://", 8) == 0  ? 8
                    : strncasecmp(target, "http://", 7) == 0 ? 7
                                                             : 0;
    if (!scheme)
        return target;
    size_t length = strcspn(target + scheme, "/?");
    char *path = target + scheme + length;
    head->authority = memmove(target, target + scheme, length);
    target[length] = '\0';
    if (*path != '/')
        *--path = '/';
    return path;
}

static enum http_fault parse_request_line(char *line, struct http1_head *out)
{
    out->message.method = strsep(&line, " ");
    char *target = strsep(&line, " ");
    if (!target)
        return FAULT_START_LINE;
    out->message.target = cut_authority(target, &out->message);
    return parse_version(line, out);
}

static enum http_fault parse_status_line(char *line, struct http1_head *out)
{
    uint64_t status;
    const char *version = strsep(&line, " "), *digits = strsep(&line, " ");
    if (!digits || strlen(digits) != 3 || !text_to_number(digits, 3, 999, &status) || status < 100)
        return FAULT_START_LINE;
    out->message.status = (uint16_t)status;
    return parse_version(version, out);
}

struct steering {
    const char *host;
    struct buffer *options;
    bool names_websocket;
};

static enum http_fault take_field(struct field field, struct steering *steering,
                                  struct buffer *fields, struct http1_head *out)
{
    struct http_message *head = &out->message;
    bool is_framed = head->has_length || out->is_chunked;
    /* RFC 9112 6.3: two framings let two hops disagree on where a message ends. */
    if (strcasecmp(field.name, "content-length") == 0) {
        head->has_length = true;
        if (is_framed ||
            !text_to_number(field.value, strlen(field.value), INT64_MAX, &head->length))
            return FAULT_FRAMING;
    } else if (strcasecmp(field.name, "transfer-encoding") == 0) {
        out->is_chunked = true;
        if (is_framed || out->is_old || !*field.value)
            return FAULT_FRAMING;
        if (strcasecmp(field.value, "chunked") != 0)
            return strncasecmp(field.value, "chunked", strlen("chunked")) ? FAULT_CODING
                                                                          : FAULT_FRAMING;
    } else if (strcasecmp(field.name, "host") == 0) {
        if (steering->host)
            return FAULT_HOST;
        steering->host = field.value;
    } else if (strcasecmp(field.name, "connection") == 0) {
        buffer_append(steering->options, field.value, strlen(field.value));
        buffer_append(steering->options, ",", 1);
    } else if (strcasecmp(field.name, "upgrade") == 0) {
        steering->names_websocket |= list_has(field.value, "websocket");
    } else if (strcasecmp(field.name, "te") == 0) {
        if (list_has(field.value, "trailers"))
            fields_add(fields, field.name, "trailers");
    } else if (!http_field_is_reserved(field.name)) {
        fields_add(fields, field.name, field.value);
    }
    return FAULT_NONE;
}

static enum http_fault settle_authority(const char *host, struct http1_head *out)
{
    const char *in_target = out->message.authority;
    if ((!out->is_old && !(host && *host)) ||
        (host && in_target && strcasecmp(host, in_target) != 0))
        return FAULT_HOST;
    out->message.authority = host ? host : in_target ? in_target : "";
    return FAULT_NONE;
}

/* TE is ours to send by now. A body goes on unchanged, so what describes it must go on too: the
 * courier could not otherwise tell that it is compressed. */
static bool always_goes_on(const char *name)
{
    return strcasecmp(name, "te") == 0 || strncasecmp(name, "content-", strlen("content-")) == 0 ||
           strcasecmp(name, "grpc-encoding") == 0;
}

/* RFC 9110 7.6.1. The check comes first, since it bounds how many fields are looked up. */
static enum http_fault check_and_drop_options(struct http_message *message, struct buffer *options,
                                              struct buffer *fields)
{
    enum http_fault fault = http_message_check(message);
    if (fault || options->length == 0)
        return fault;
    AUTO_BUFFER struct buffer all = *fields;
    struct fields rest = fields_of(&all);
    *fields = (struct buffer){0};
    for (struct field field; fields_next(&rest, &field);)
        if (always_goes_on(field.name) || !has_option(options, field.name))
            fields_add(fields, field.name, field.value);
    message->fields = fields_of(fields);
    return FAULT_NONE;
}

enum http_fault http1_parse_head(char *section, bool is_request, struct buffer *options,
                                 struct buffer *fields, struct http1_head *out)
{
    struct steering steering = {.options = options};
    struct http_message *head = &out->message;
    *out = (struct http1_head){.message.type = HTTP_HEAD};
    buffer_free(options);
    char *line = cut_line(&section);
    enum http_fault fault =
        is_request ? parse_request_line(line, out) : parse_status_line(line, out);
    for (struct field field; !fault && *(line = cut_line(&section));)
        fault = split_field(line, &field) ? take_field(field, &steering, fields, out) : FAULT_FIELD;
    if (!fault && is_request)
        fault = settle_authority(steering.host, out);
    head->fields = fields_of(fields);
    head->has_body = out->is_chunked || (head->has_length ? head->length > 0 : !is_request);
    head->last |= has_option(options, "close");
    head->websocket = steering.names_websocket && has_option(options, "upgrade") && !out->is_old &&
                      (is_request || head->status == 101);
    return fault ? fault : check_and_drop_options(head, options, fields);
}

enum http_fault http1_parse_trailers(char *section, struct buffer *options, struct buffer *fields,
                                     struct http_message *out)
{
    struct field field;
    for (char *line; *(line = cut_line(&section)); fields_add(fields, field.name, field.value))
        if (!split_field(line, &field))
            return FAULT_FIELD;
    *out = (struct http_message){.type = HTTP_END, .fields = fields_of(fields)};
    return check_and_drop_options(out, options, fields);
}

enum http_fault http1_parse_chunk_line(const struct buffer *in, size_t *size, uint64_t *chunk)
{
    char line[CHUNK_LINE_MAX];
    const uint8_t *bytes = buffer_bytes(in);
    const uint8_t *end = in->length ? memchr(bytes, '\n', MIN(in->length, sizeof line)) : NULL;
    *size = 0;
    if (!end)
        return in->length < sizeof line ? FAULT_NONE : FAULT_CHUNK;
    size_t length = (size_t)(end - bytes);
    if (length < 2 || end[-1] != '\r' || memchr(bytes, 0, length))
        return FAULT_CHUNK;
    memcpy(line, bytes, length);
    line[length - 1] = '\0';
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    const char *extension = trim(line + digits); /* which is dropped */
    if (digits == 0 || digits > CHUNK_DIGITS_MAX || (*extension && *extension != ';') ||
        !http_is_value(extension))
        return FAULT_CHUNK;
    *chunk = strtoull(line, NULL, 16);
    *size = length + 1;
    return *chunk <= INT64_MAX ? FAULT_NONE : FAULT_CHUNK;
}
