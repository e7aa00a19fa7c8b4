#include "supervisor/terminal_filter.h"

#include "base/bytes.h"
#include "base/text.h"

enum {
    ESCAPE = 0x1b,
    BELL = 0x07
};

static bool is_one_of(uint8_t byte, const char *set)
{
    return byte != 0 && strchr(set, byte) != NULL;
}

/* `sequence` is what follows ESC [. */
static bool is_harmless_control(const char *sequence)
{
    size_t digits = strspn(sequence, "0123456789;:");
    if (sequence[digits + 1] == '\0')
        return is_one_of((uint8_t)sequence[digits], "mABCDEFGHJK");
    return text_equal(sequence, "?25l") || text_equal(sequence, "?25h");
}

static void hold(struct terminal_filter *filter, uint8_t byte)
{
    if (filter->held_length < TERMINAL_HELD_MAX - 1)
        filter->held[filter->held_length++] = byte;
    filter->held[filter->held_length] = '\0';
}

static void put_replacement(struct writer *out)
{
    put_bytes(out, "\xef\xbf\xbd", 3);
}

static void take_text(struct terminal_filter *filter, uint8_t byte, struct writer *out)
{
    filter->state = IN_TEXT;
    filter->held_length = 0;
    if (byte == ESCAPE || utf8_length(byte) > 1) {
        filter->state = byte == ESCAPE ? IN_ESCAPE : IN_CHARACTER;
        hold(filter, byte);
    } else if ((byte >= ' ' && byte < 0x7f) || is_one_of(byte, "\n\r\t\b\a")) {
        put_u8(out, byte);
    } else if (byte > 0x7f) {
        put_replacement(out);
    }
}

static void take_character(struct terminal_filter *filter, uint8_t byte, struct writer *out)
{
    if ((byte & 0xc0) != 0x80) {
        put_replacement(out);
        take_text(filter, byte, out);
        return;
    }
    hold(filter, byte);
    if (filter->held_length < utf8_length(filter->held[0]))
        return;
    if (utf8_printable(filter->held, filter->held_length))
        put_bytes(out, filter->held, filter->held_length);
    else
        put_replacement(out);
    filter->state = IN_TEXT;
}

static void take_sequence(struct terminal_filter *filter, uint8_t byte, struct writer *out)
{
    if (byte < ' ' || byte > '~') {
        take_text(filter, byte, out);
        return;
    }
    hold(filter, byte);
    if (filter->state == IN_ESCAPE && byte == '[' && filter->held_length == 2) {
        filter->state = IN_CONTROL;
    } else if (filter->state == IN_ESCAPE && is_one_of(byte, "]PX^_") && filter->held_length == 2) {
        filter->state = IN_STRING;
    } else if (byte >= (filter->state == IN_CONTROL ? '@' : '0')) {
        if (filter->state == IN_CONTROL && filter->held[filter->held_length - 1] == byte &&
            is_harmless_control((const char *)filter->held + 2))
            put_bytes(out, filter->held, filter->held_length);
        filter->state = IN_TEXT;
    }
}

size_t terminal_filter(struct terminal_filter *filter, const uint8_t *in, size_t length,
                       uint8_t *out)
{
    struct writer writer = writer_of(out, 3 * (length + TERMINAL_HELD_MAX));
    for (size_t i = 0; i < length; i++) {
        if (filter->state == IN_CHARACTER)
            take_character(filter, in[i], &writer);
        else if (filter->state == IN_ESCAPE || filter->state == IN_CONTROL)
            take_sequence(filter, in[i], &writer);
        else if (filter->state == IN_STRING && in[i] == BELL)
            filter->state = IN_TEXT;
        /* A line's end ends a string too, so that a stray one cannot swallow all that follows. */
        else if (filter->state == IN_TEXT || in[i] == ESCAPE || in[i] == '\n')
            take_text(filter, in[i], &writer);
    }
    return writer.used;
}
