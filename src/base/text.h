/* Small string helpers, and the escaping that keeps foreign text harmless. */
#pragma once

#include <string.h>

#include "base/base.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix);

/* Formats into `out`, always terminated. Returns false if the text was cut short. */
bool text_format(char *out, size_t capacity, const char *format, ...) PRINTF_LIKE(3);

/* Digits only, no sign or space, and at most `max`. */
MUST_CHECK bool text_to_number(const char *text, size_t length, uint64_t max, uint64_t *out);

/* The length of the UTF-8 sequence that begins with `lead`, or 0 if none can. */
size_t utf8_length(uint8_t lead);
/* The length of the well-formed character at `bytes`, or 0 if it is malformed or a control. */
size_t utf8_printable(const uint8_t *bytes, size_t length);

/* Copies `text`, writing \xNN for all but printable UTF-8. Returns the length written. */
size_t text_escape(char *out, size_t capacity, const char *text, size_t length);

/* Its letters and digits, in lower case, with one hyphen for whatever stands between them. */
void text_as_name(char *out, size_t capacity, const char *text);

/* Writes 2 * length digits and a terminator. */
void text_hex(char *out, const uint8_t *bytes, size_t length);

/* A growing array of strings that it owns, kept NULL-terminated so that it can be an argv. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *text);
void strings_add_format(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
void strings_sort(struct strings *list);
bool strings_sorted_contain(const struct strings *list, const char *text);
void strings_free(struct strings *list);
#define AUTO_STRINGS __attribute__((cleanup(strings_free)))
