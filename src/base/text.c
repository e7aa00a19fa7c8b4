#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && text_equal(text + length - tail, suffix);
}

bool text_format(char *out, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, capacity, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < capacity;
}

bool text_to_number(const char *text, size_t length, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++) {
        uint64_t digit = (uint64_t)(text[i] - '0');
        if (digit > 9 || digit > max || value > (max - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *out = value;
    return length > 0;
}

size_t utf8_length(uint8_t lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

size_t utf8_printable(const uint8_t *bytes, size_t length)
{
    static const uint32_t least[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    size_t width = length ? utf8_length(bytes[0]) : 0;
    if (width == 0 || width > length)
        return 0;
    uint32_t code = width == 1 ? bytes[0] : bytes[0] & (0x7fU >> width);
    for (size_t i = 1; i < width; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    if (code < least[width] || code == 0x7f || code > 0x10ffff || surrogate || reorders_text)
        return 0;
    return width;
}

size_t text_escape(char *out, size_t capacity, const char *text, size_t length)
{
    enum {
        WIDEST = 4
    };
    const uint8_t *bytes = (const uint8_t *)text;
    size_t used = 0;
    for (size_t at = 0; at < length && used + WIDEST < capacity;) {
        size_t width = utf8_printable(bytes + at, length - at);
        if (width) {
            memcpy(out + used, bytes + at, width);
            used += width;
            at += width;
        } else {
            text_format(out + used, WIDEST + 1, "\\x%02x", bytes[at++]);
            used += WIDEST;
        }
    }
    out[used] = '\0';
    return used;
}

void text_as_name(char *out, size_t capacity, const char *text)
{
    size_t length = 0;
    for (; *text && length + 1 < capacity; text++) {
        char next = (char)(*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text);
        if ((next >= 'a' && next <= 'z') || (next >= '0' && next <= '9'))
            out[length++] = next;
        else if (length > 0 && out[length - 1] != '-')
            out[length++] = '-';
    }
    out[length - (length > 0 && out[length - 1] == '-')] = '\0';
}

void text_hex(char *out, const uint8_t *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < length; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = '\0';
}

static void strings_adopt(struct strings *list, char *text)
{
    bool at_power_of_two = (list->count & (list->count - 1)) == 0;
    if (at_power_of_two)
        list->items = reallocate(list->items, 2 * list->count + 2, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_adopt(list, copy_string(text));
}

void strings_add_format(struct strings *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = allocate(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    strings_adopt(list, text);
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_items);
}

bool strings_sorted_contain(const struct strings *list, const char *text)
{
    return list->count &&
           bsearch(&text, list->items, list->count, sizeof *list->items, compare_items);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
