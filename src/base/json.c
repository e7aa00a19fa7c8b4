#include "base/json.h"

#include <stdio.h>

#include "base/files.h"

static void *allocate_bytes(size_t size)
{
    return reallocate(NULL, size, 1);
}

/* Jansson would hand back NULL, and an event or a record would quietly lack a field. */
__attribute__((constructor)) static void end_when_memory_runs_out(void)
{
    json_set_alloc_funcs(allocate_bytes, free);
}

json_t *value_at(const json_t *object, const char *keys)
{
    for (const char *dot; (dot = strchr(keys, '.')); keys = dot + 1)
        object = json_object_getn(object, keys, (size_t)(dot - keys));
    return json_object_get(object, keys);
}

const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);
    return text ? text : "";
}

const char *text_at(const json_t *object, const char *keys)
{
    return text_of(value_at(object, keys));
}

const char *text_in(const json_t *array, size_t index)
{
    return text_of(json_array_get(array, index));
}

bool flag_at(const json_t *object, const char *keys)
{
    const json_t *value = value_at(object, keys);
    return json_is_true(value);
}

long number_at(const json_t *object, const char *keys)
{
    return (long)json_integer_value(value_at(object, keys));
}

void json_replace_nuls(struct buffer *text)
{
    static const char nul[] = "\\u0000", replacement[] = "\\ufffd";
    for (char *at = buffer_text(text); (at = strchr(at, '\\')) && at[1]; at += 2)
        if (text_starts_with(at, nul))
            memcpy(at, replacement, sizeof replacement - 1);
}

json_t *json_text(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;
    size_t length = strlen(text), capacity = 4 * length + 5;
    AUTO_FREE char *escaped = allocate(capacity, 1);
    text_escape(escaped, capacity, text, length);
    return json_string(escaped);
}

static int append_piece(const char *bytes, size_t length, void *out)
{
    buffer_append(out, bytes, length);
    return 0;
}

json_t *json_text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

void json_serialise(const json_t *value, bool indented, struct buffer *out)
{
    size_t flags = JSON_ENSURE_ASCII | (indented ? JSON_INDENT(2) : JSON_COMPACT);
    INVARIANT(json_dump_callback(value, append_piece, out, flags) == 0);
    buffer_append(out, "\n", 1);
}

void json_print(const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(value, true, &text);
    fputs(buffer_text(&text), stdout);
}

bool json_replace_file(const char *path, const json_t *value, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(value, true, &text);
    return replace_file(path, buffer_bytes(&text), text.length, error);
}
