#include "api/form.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

enum {
    READ_SIZE = 256 * KIB,
    PART_HEAD_MAX = 16 * KIB,
    QUERY_NAMES_MAX = 256
};

void form_decode(const char *text, size_t length, bool plus_is_blank, struct buffer *out)
{
    for (size_t at = 0; at < length; at++) {
        char byte = (char)(text[at] == '+' && plus_is_blank ? ' ' : text[at]);
        bool is_escape = byte == '%' && at + 2 < length && isxdigit((uint8_t)text[at + 1]) &&
                         isxdigit((uint8_t)text[at + 2]);
        long code = is_escape ? strtol((char[]){text[at + 1], text[at + 2], 0}, NULL, 16) : 0;
        if (code) {
            byte = (char)code;
            at += 2;
        }
        buffer_append(out, &byte, 1);
    }
}

json_t *form_parse_query(const char *text)
{
    json_t *query = json_object();
    for (size_t count = 0, length; *text && count < QUERY_NAMES_MAX;
         text += length + (text[length] != 0), count++) {
        AUTO_BUFFER struct buffer name = {0}, value = {0};
        length = strcspn(text, "&");
        size_t of_name = strcspn(text, "&="), skipped = MIN(of_name + 1, length);
        form_decode(text, of_name, true, &name);
        const json_t *earlier = json_object_get(query, buffer_text(&name));
        if (earlier) {
            buffer_append(&value, text_of(earlier), json_string_length(earlier));
            buffer_append(&value, ",", 1);
        }
        form_decode(text + skipped, length - skipped, true, &value);
        json_object_set_new(query, buffer_text(&name), json_string(buffer_text(&value)));
    }
    return query;
}

/* Browsers and Node write a quote as %22, and Python's clients a backslash as two. */
static void take_quoted(const char *text, char *out, size_t capacity)
{
    size_t length = 0;
    for (; *text && *text != '"' && length < capacity - 1; text++) {
        bool is_escape = text_starts_with(text, "%22") || text_starts_with(text, "%0A") ||
                         text_starts_with(text, "%0D");
        if (text_starts_with(text, "\\\\") || text_starts_with(text, "\\\""))
            text++;
        out[length++] = (char)(is_escape ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += is_escape ? 2 : 0;
    }
    out[length] = '\0';
}

/* As in `form-data; name="file"; filename="a;b"`. */
static void find_parameter(const char *line, const char *name, char *out, size_t capacity)
{
    *out = '\0';
    for (bool is_quoted = false; *line && *line != '\r'; line++) {
        if (is_quoted && line[0] == '\\' && line[1])
            line++;
        else if (*line == '"')
            is_quoted = !is_quoted;
        const char *next = line + 1 + strspn(line + 1, " \t");
        if (is_quoted || *line != ';' || strncasecmp(next, name, strlen(name)) != 0 ||
            next[strlen(name)] != '=')
            continue;
        const char *value = next + strlen(name) + 1;
        if (*value == '"')
            take_quoted(value + 1, out, capacity);
        else
            text_format(out, capacity, "%.*s", (int)strcspn(value, "; \t\r"), value);
        return;
    }
}

/* The body is read as if a line had ended before it, so that every delimiter is alike. */
bool multipart_open(struct multipart *form, const char *content_type)
{
    char boundary[sizeof form->delimiter];
    find_parameter(content_type, "boundary", boundary, sizeof boundary);
    buffer_append(&form->in, "\r\n", 2);
    form->is_in_part = true;
    return *boundary && text_format(form->delimiter, sizeof form->delimiter, "\r\n--%s", boundary);
}

static bool read_more(struct multipart *form)
{
    ssize_t count = form->read(form->context, buffer_reserve(&form->in, READ_SIZE), READ_SIZE);
    form->in.length += (size_t)MAX(count, 0);
    return count > 0;
}

static const uint8_t *find(const struct buffer *in, const char *text)
{
    const uint8_t *bytes = buffer_bytes(in);
    return bytes ? memmem(bytes, in->length, text, strlen(text)) : NULL;
}

ssize_t multipart_read(struct multipart *form, void *bytes, size_t capacity)
{
    size_t delimiter = strlen(form->delimiter);
    while (form->is_in_part) {
        const uint8_t *end = find(&form->in, form->delimiter);
        size_t sure = end ? (size_t)(end - buffer_bytes(&form->in))
                          : form->in.length - MIN(form->in.length, delimiter - 1);
        if (sure > 0) {
            sure = MIN(sure, capacity);
            memcpy(bytes, buffer_bytes(&form->in), sure);
            buffer_consume(&form->in, sure);
            return (ssize_t)sure;
        }
        if (end) {
            buffer_consume(&form->in, delimiter);
            form->is_in_part = false;
        } else if (!read_more(form)) {
            return -1;
        }
    }
    return 0;
}

int multipart_next(struct multipart *form)
{
    char head[PART_HEAD_MAX + 1];
    const uint8_t *end;
    ssize_t count;
    while ((count = multipart_read(form, head, sizeof head)) > 0)
        continue;
    while (count == 0 && form->in.length < 2)
        if (!read_more(form))
            return -1;
    if (count < 0)
        return -1;
    if (memcmp(buffer_bytes(&form->in), "--", 2) == 0)
        return 0;
    while (!(end = find(&form->in, "\r\n\r\n")))
        if (form->in.length > PART_HEAD_MAX || !read_more(form))
            return -1;
    size_t length = (size_t)(end - buffer_bytes(&form->in));
    if (length > PART_HEAD_MAX)
        return -1;
    *(char *)mempcpy(head, buffer_bytes(&form->in), length) = '\0';
    buffer_consume(&form->in, length + 4);
    const char *line = strcasestr(head, "\r\ncontent-disposition:");
    find_parameter(line ? line + 2 : "", "name", form->name, sizeof form->name);
    find_parameter(line ? line + 2 : "", "filename", form->file_name, sizeof form->file_name);
    form->is_in_part = true;
    return 1;
}

void multipart_close(struct multipart *form)
{
    buffer_free(&form->in);
}
