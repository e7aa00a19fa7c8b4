#include "events/line.h"

#include <stdio.h>

#include "events/reader.h"

enum {
    VALUE_SHOWN_MAX = 200
};

static bool is_worth_showing(const char *key, const json_t *value)
{
    static const char *const shown_otherwise[] = {"schema", "time", "sandbox", "event",
                                                  "prev",   "host", "port"};
    for (size_t i = 0; i < COUNT_OF(shown_otherwise); i++)
        if (text_equal(key, shown_otherwise[i]))
            return false;
    return !json_is_null(value) && !json_is_false(value) &&
           !(json_is_array(value) && json_array_size(value) == 0) &&
           !(json_is_object(value) && json_object_size(value) == 0);
}

static void print_escaped(const char *before, const char *text)
{
    char shown[VALUE_SHOWN_MAX + 8];
    size_t length = strlen(text);
    text_escape(shown, sizeof shown, text, MIN(length, VALUE_SHOWN_MAX));
    printf("%s%s%s", before, shown, length > VALUE_SHOWN_MAX ? "..." : "");
}

void event_print_line(const json_t *event)
{
    const char *key;
    json_t *value;
    print_escaped("", text_at(event, "time"));
    print_escaped("  ", text_at(event, "sandbox"));
    print_escaped("  ", text_at(event, "event"));
    if (*text_at(event, "host"))
        print_escaped(" ", text_at(event, "host"));
    if (json_object_get(event, "port"))
        printf(":%d", (int)number_at(event, "port"));
    json_object_foreach ((json_t *)event, key, value) {
        if (!is_worth_showing(key, value))
            continue;
        const char *plain = json_string_value(value);
        AUTO_FREE char *quoted = plain && !strpbrk(plain, " \"")
                                     ? NULL
                                     : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        print_escaped(" ", key);
        print_escaped("=", quoted ? quoted : plain ? plain : "");
    }
    putchar('\n');
}
