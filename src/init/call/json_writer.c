#include "init/call/json_writer.h"

#include <stdarg.h>
#include <time.h>

#include "base/text.h"

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

/* A byte that is not UTF-8 becomes U+FFFD. */
static void put_text(struct buffer *out, const char *text)
{
    put(out, "\"");
    for (const uint8_t *at = (const uint8_t *)text, *end = at + strlen(text); at < end;) {
        char escape[8];
        size_t length = *at == '"' || *at == '\\' ? 0 : utf8_printable(at, (size_t)(end - at));
        if (length > 0) {
            buffer_append(out, at, length);
        } else {
            text_format(escape, sizeof escape, "\\u%04x", *at < 0x80 ? *at : 0xfffd);
            put(out, escape);
        }
        at += MAX(length, 1);
    }
    put(out, "\"");
}

static void put_base64(struct buffer *out, const uint8_t *bytes, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    put(out, "\"");
    uint8_t *to = buffer_reserve(out, length / 3 * 4 + 4);
    for (size_t at = 0; at < length; at += 3, to += 4, out->length += 4) {
        size_t left = length - at;
        unsigned group = (unsigned)bytes[at] << 16 | (left > 1 ? (unsigned)bytes[at + 1] << 8 : 0) |
                         (left > 2 ? bytes[at + 2] : 0);
        to[0] = (uint8_t)digits[group >> 18];
        to[1] = (uint8_t)digits[group >> 12 & 63];
        to[2] = (uint8_t)(left > 1 ? digits[group >> 6 & 63] : '=');
        to[3] = (uint8_t)(left > 2 ? digits[group & 63] : '=');
    }
    put(out, "\"");
}

static void put_time(struct buffer *out, struct timespec time)
{
    char seconds[32], text[48];
    struct tm parts = {0};
    gmtime_r(&time.tv_sec, &parts);
    strftime(seconds, sizeof seconds, "%FT%T", &parts);
    text_format(text, sizeof text, "\"%s.%06ldZ\"", seconds, time.tv_nsec / 1000);
    put(out, text);
}

void json_write(struct buffer *out, const char *format, ...)
{
    char number[24];
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            buffer_append(out, *at == '\'' ? "\"" : at, 1);
        } else if (*++at == 's') {
            put_text(out, va_arg(arguments, const char *));
        } else if (*at == 'u') {
            text_format(number, sizeof number, "%ju", (uintmax_t)va_arg(arguments, uint64_t));
            put(out, number);
        } else if (*at == 't') {
            put_time(out, va_arg(arguments, struct timespec));
        } else {
            const uint8_t *bytes = va_arg(arguments, const uint8_t *);
            put_base64(out, bytes, va_arg(arguments, size_t));
        }
    }
    va_end(arguments);
}

void json_write_comma(struct buffer *out)
{
    if (out->length > 0 && !strchr("[{", buffer_bytes(out)[out->length - 1]))
        put(out, ",");
}
