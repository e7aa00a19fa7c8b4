/* The lines of a profile. It reads no other file, and sets nothing. */
#include <ctype.h>

#include "operations/profile.h"
#include "operations/run_options.h"

/* Also what editors and web pages put in place of a space, or hide in a line. */
static const char *const blanks[] = {" ",      "\t",     "\f",     "\v",     "\x1a",
                                     "\u00a0", "\u202f", "\u3000", "\ufeff", "\u200b"};

static size_t blank_at(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (text_starts_with(text, blanks[i]))
            return strlen(blanks[i]);
    return 0;
}

static char *trim(char *text)
{
    while (blank_at(text))
        text += blank_at(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_at(at);
        at += MAX(blank, 1);
        end = blank ? end : at;
    }
    *end = '\0';
    return text;
}

/* Cuts the line after its name, and returns the rest. `--name=value` is pasted often enough. */
static char *split(char *line)
{
    char *at = line;
    for (; *at && *at != '=' && !blank_at(at); at++)
        *at = (char)tolower((unsigned char)*at);
    size_t separator = *at == '=' ? 1 : blank_at(at);
    *at = '\0';
    return trim(at + separator);
}

static bool unknown_option(const char *name, struct error *error)
{
    struct nearest nearest = {.word = name};
    for (const struct run_option *option = run_options; option->spec.name; option++)
        if (option->uses & FOR_RUN)
            nearest_consider(&nearest, option->spec.name);
    if (nearest.best)
        return fail(error, "unknown option '%.60s'; did you mean '%s'?", name, nearest.best);
    return fail(error, "unknown option '%.60s'; `bulkhead run --help` lists them", name);
}

static bool check_option(const char *name, const char *value, struct error *error)
{
    if (text_equal(name, "profile"))
        return *value || fail(error, "'profile' needs a value: profile NAME|FILE");
    const struct run_option *option = run_option_find(name, FOR_RUN);
    if (!option)
        return unknown_option(name, error);
    if (!option->spec.value_name)
        return !*value ||
               fail(error, "'%s' takes no value; leave the line out to turn it off", name);
    return *value || fail(error, "'%s' needs a value: %s %s", name, name, option->spec.value_name);
}

static bool add_line(json_t *lines, char *line, size_t number, struct error *error)
{
    char *name = trim(line);
    if (!*name || *name == '#')
        return true;
    name += text_starts_with(name, "--") ? 2 : 0;
    const char *value = split(name);
    if (text_equal(name, "version"))
        return text_equal(value, "1") ||
               fail(error, "this Bulkhead reads version 1 of the format; upgrade it");
    return check_option(name, value, error) &&
           (json_array_append_new(lines, json_pack("{sI ss ss}", "line", (json_int_t)number,
                                                   "option", name, "value", value)) == 0 ||
            fail(error, "it is not UTF-8; save it as that"));
}

json_t *profile_parse(const struct profile *profile, struct error *error)
{
    AUTO_JSON json_t *lines = json_array();
    AUTO_BUFFER struct buffer copy = {0};
    buffer_append(&copy, buffer_bytes(&profile->text), profile->text.length);
    char *line = buffer_text(&copy);
    const char *end = line + copy.length;
    for (size_t number = 1; line < end; number++) {
        char *stop = line + strcspn(line, "\r\n");
        bool is_text = *stop || stop == end;
        char *next = stop + (text_starts_with(stop, "\r\n") ? 2 : 1);
        *stop = '\0';
        if (!is_text)
            error_set(error, "it is not text; save it as UTF-8");
        if (!is_text || !add_line(lines, line, number, error)) {
            error->code = ERROR_INVALID;
            error_prefix(error, "%s:%zu", profile_source(profile), number);
            return NULL;
        }
        line = next;
    }
    return json_incref(lines);
}
