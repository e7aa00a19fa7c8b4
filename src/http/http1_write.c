#include <inttypes.h>

#include "base/text.h"
#include "http/http1_syntax.h"

/* A server's own phrase could echo a secret, and means nothing to a program. */
static const char *phrase_for(uint16_t status)
{
    static const struct {
        uint16_t status;
        const char *phrase;
    } phrases[] = {
        {100, "Continue"},
        {101, "Switching Protocols"},
        {103, "Early Hints"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {406, "Not Acceptable"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {412, "Precondition Failed"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {415, "Unsupported Media Type"},
        {416, "Range Not Satisfiable"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "Status";
}

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static void put_field(struct buffer *out, const char *name, const char *value)
{
    put(out, name);
    put(out, ": ");
    put(out, value);
    put(out, "\r\n");
}

static void put_fields(struct buffer *out, struct fields fields)
{
    for (struct field field; fields_next(&fields, &field);)
        put_field(out, field.name, field.value);
}

void http1_write_head(struct buffer *out, const struct http_message *head, bool is_chunked,
                      bool is_last)
{
    char text[64];
    if (head->status) {
        text_format(text, sizeof text, "HTTP/1.1 %u %s\r\n", head->status,
                    phrase_for(head->status));
        put(out, text);
    } else {
        put(out, head->method);
        put(out, " ");
        put(out, head->target);
        put(out, " HTTP/1.1\r\n");
        put_field(out, "Host", head->authority);
    }
    put_fields(out, head->fields);
    text_format(text, sizeof text, "%" PRIu64, head->length);
    if (is_chunked)
        put_field(out, "Transfer-Encoding", "chunked");
    else if (head->has_length)
        put_field(out, "Content-Length", text);
    if (!head->status && fields_find(head->fields, "te")) /* RFC 9110 10.1.4 */
        put_field(out, "Connection", "TE");
    if (head->websocket)
        put(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (is_last)
        put_field(out, "Connection", "close");
    put(out, "\r\n");
}

void http1_write_chunk(struct buffer *out, const uint8_t *bytes, size_t length)
{
    char line[24];
    text_format(line, sizeof line, "%zx\r\n", length);
    put(out, line);
    buffer_append(out, bytes, length);
    put(out, "\r\n");
}

void http1_write_last_chunk(struct buffer *out, struct fields trailers)
{
    put(out, "0\r\n");
    put_fields(out, trailers);
    put(out, "\r\n");
}
