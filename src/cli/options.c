#include "cli/options.h"

#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "wire/gate_message.h"

enum {
    WORD_MAX = 40,
    SANDBOX_NAME_MAX = 64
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

static void print_help(const struct command *command)
{
    printf("Usage: bulkhead %s [OPTIONS]%s%s\n\n%s.\n\nOptions:\n", command->name,
           *command->operands ? " " : "", command->operands, command->summary);
    for (const struct option_spec *option = command->options; option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'}, names[64];
        text_format(names, sizeof names, "--%s %s", option->name,
                    option->value_name ? option->value_name : "");
        printf("  %-3s %-27s %s\n", option->letter ? letter : "", names, option->help);
    }
    printf("  -h, %-27s show this help\n\nExample:\n  %s\n", "--help", command->example);
}

static bool unknown_option(const struct command *command, const char *written, const char *name,
                           struct error *error)
{
    struct nearest nearest = {.word = name};
    for (const struct option_spec *option = command->options; option->name; option++)
        nearest_consider(&nearest, option->name);
    if (nearest.best && strlen(name) > 1)
        return fail(error, "unknown option %s; did you mean --%s?", written, nearest.best);
    return fail(error, "unknown option %s; `bulkhead %s --help` lists them", written,
                command->name);
}

struct parser {
    const struct command *command;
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
    return option->set((char *)parser->settings + option->offset, value, error) ||
           fail(error, "--%s: %s", option->name, error->text);
}

static bool take_long(struct parser *parser, const char *argument, struct error *error)
{
    char written[WORD_MAX + 3];
    const char *equals = strchr(argument, '=');
    text_format(written, sizeof written, "%.*s", (int)strcspn(argument, "="), argument);
    for (const struct option_spec *option = parser->command->options; option->name; option++)
        if (text_equal(option->name, written + 2))
            return apply(parser, option, equals ? equals + 1 : NULL, error);
    parser->lost = true;
    return unknown_option(parser->command, written, written + 2, error);
}

static bool take_letters(struct parser *parser, const char *letters, struct error *error)
{
    for (; *letters; letters++) {
        const struct option_spec *option = parser->command->options;
        while (option->name && option->letter != *letters)
            option++;
        const char written[] = {'-', *letters, '\0'};
        parser->lost |= !option->name;
        if (!option->name)
            return unknown_option(parser->command, written, written + 1, error);
        if (option->value_name)
            return apply(parser, option, letters[1] ? letters + 1 : NULL, error);
        if (!apply(parser, option, NULL, error))
            return false;
    }
    return true;
}

bool options_parse(const struct command *command, char **arguments, void *settings,
                   struct error *error)
{
    struct parser parser = {command, arguments, settings, false};
    bool parsed = true, options_ended = false;
    while (*parser.next) {
        char *argument = *parser.next++;
        struct error later;
        if (options_ended || argument[0] != '-' || !argument[1]) {
            *arguments++ = argument;
            options_ended |= command->runs_program && !parser.lost;
        } else if (text_equal(argument, "--")) {
            options_ended = true;
        } else if (text_equal(argument, "--help") || text_equal(argument, "-h")) {
            print_help(command);
            exit(0);
        } else if (argument[1] == '-') {
            parsed &= take_long(&parser, argument, parsed ? error : &later);
        } else {
            parsed &= take_letters(&parser, argument + 1, parsed ? error : &later);
        }
    }
    *arguments = NULL;
    return parsed;
}

bool operands_expect(const struct command *command, char **operands, size_t count,
                     struct error *error)
{
    size_t given = 0;
    while (operands[given])
        given++;
    return given == count || fail(error, "usage: bulkhead %s [OPTIONS] %s; for example: %s",
                                  command->name, command->operands, command->example);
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

bool set_mtu(void *field, const char *value, struct error *error)
{
    return (set_count(field, value, error) && *(uint32_t *)field >= MTU_MIN &&
            *(uint32_t *)field <= MTU_MAX) ||
           fail(error, "'%s' is not a number between %d and %d", value, MTU_MIN, MTU_MAX);
}

bool set_quiet(void *field, const char *value, struct error *error)
{
    (void)field;
    (void)value;
    (void)error;
    silence_notices();
    return true;
}

bool set_name(void *field, const char *name, struct error *error)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (!name[length] && length <= SANDBOX_NAME_MAX && !strchr("._-", *name) &&
            set_text(field, name, error)) ||
           fail(error, "use up to %d letters, digits and ._-, beginning with a letter or digit",
                SANDBOX_NAME_MAX);
}
