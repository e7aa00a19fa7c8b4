#include "base/options.h"

#include "base/text.h"
#include "base/units.h"

enum {
    WORD_MAX = 40
};

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[WORD_MAX + 1], length = strnlen(b, WORD_MAX);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < WORD_MAX && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void nearest_consider(struct nearest *nearest, const char *candidate)
{
    size_t distance = edit_distance(nearest->word, candidate);
    if (strlen(nearest->word) >= 3 && text_starts_with(candidate, nearest->word))
        distance = MIN(distance, 2);
    if (distance <= 2 && (!nearest->best || distance < nearest->distance))
        *nearest = (struct nearest){nearest->word, candidate, distance};
}

static bool unknown_option(const struct option_reader *reader, const char *written,
                           const char *name, struct error *error)
{
    struct nearest nearest = {.word = name};
    for (const struct option_spec *option = reader->options; option->name; option++)
        nearest_consider(&nearest, option->name);
    if (nearest.best && strlen(name) > 1)
        return fail(error, "unknown option %s; did you mean --%s?", written, nearest.best);
    return fail(error, "unknown option %s; `bulkhead %s --help` lists them", written,
                reader->command);
}

bool option_apply(const struct option_spec *option, void *settings, const char *value,
                  struct error *error)
{
    return option->set((char *)settings + option->offset, value, error) ||
           fail_as(ERROR_INVALID, error, "--%s: %s", option->name, error->text);
}

struct parser {
    const struct option_reader *reader;
    char **next;
    void *settings;
    bool lost; /* after an unknown option, whose value would look like an operand */
};

static bool apply(struct parser *parser, const struct option_spec *option, const char *value,
                  struct error *error)
{
    if (!option->value_name && value)
        return fail(error, "--%s takes no value", option->name);
    if (option->value_name && !value && *parser->next && !text_equal(*parser->next, "--"))
        value = *parser->next++;
    if (option->value_name && !value)
        return fail(error, "--%s needs a value: --%s %s", option->name, option->name,
                    option->value_name);
    return option_apply(option, parser->settings, value, error);
}

static bool take_long(struct parser *parser, const char *argument, struct error *error)
{
    char written[WORD_MAX + 3];
    const char *equals = strchr(argument, '=');
    text_format(written, sizeof written, "%.*s", (int)strcspn(argument, "="), argument);
    for (const struct option_spec *option = parser->reader->options; option->name; option++)
        if (text_equal(option->name, written + 2))
            return apply(parser, option, equals ? equals + 1 : NULL, error);
    parser->lost = true;
    return unknown_option(parser->reader, written, written + 2, error);
}

static bool take_letters(struct parser *parser, const char *letters, struct error *error)
{
    for (; *letters; letters++) {
        const struct option_spec *option = parser->reader->options;
        while (option->name && option->letter != *letters)
            option++;
        const char written[] = {'-', *letters, '\0'};
        parser->lost |= !option->name;
        if (!option->name)
            return unknown_option(parser->reader, written, written + 1, error);
        if (option->value_name)
            return apply(parser, option, letters[1] ? letters + 1 : NULL, error);
        if (!apply(parser, option, NULL, error))
            return false;
    }
    return true;
}

bool options_read(struct option_reader *reader, char **arguments, void *settings,
                  struct error *error)
{
    struct parser parser = {reader, arguments, settings, false};
    bool parsed = true, options_ended = false;
    while (*parser.next) {
        char *argument = *parser.next++;
        struct error later;
        if (options_ended || argument[0] != '-' || !argument[1]) {
            *arguments++ = argument;
            options_ended |= reader->runs_program && !parser.lost;
        } else if (text_equal(argument, "--")) {
            options_ended = true;
        } else if (text_equal(argument, "--help") || text_equal(argument, "-h")) {
            reader->help_was_asked = true;
            break;
        } else if (argument[1] == '-') {
            parsed &= take_long(&parser, argument, parsed ? error : &later);
        } else {
            parsed &= take_letters(&parser, argument + 1, parsed ? error : &later);
        }
    }
    *arguments = NULL;
    if (!parsed)
        error->code = ERROR_INVALID;
    return parsed;
}

bool set_flag(void *field, const char *value, struct error *error)
{
    (void)value;
    (void)error;
    return *(bool *)field = true;
}

bool set_text(void *field, const char *value, struct error *error)
{
    *(const char **)field = value;
    return *value || fail(error, "the value is empty");
}

bool add_text(void *field, const char *value, struct error *error)
{
    strings_add(field, value);
    return *value || fail(error, "the value is empty");
}

bool set_size(void *field, const char *value, struct error *error)
{
    return parse_size(value, field, error);
}

bool set_duration(void *field, const char *value, struct error *error)
{
    return parse_duration(value, field, error) &&
           (*(uint64_t *)field > 0 || fail(error, "it must be above 0; leave it out for no limit"));
}

bool set_count(void *field, const char *value, struct error *error)
{
    uint64_t count;
    if (!text_to_number(value, strlen(value), UINT32_MAX, &count) || count == 0)
        return fail(error, "'%s' is not a whole number above 0", value);
    *(uint32_t *)field = (uint32_t)count;
    return true;
}

bool set_quiet(void *field, const char *value, struct error *error)
{
    (void)field;
    (void)value;
    (void)error;
    silence_notices();
    return true;
}
