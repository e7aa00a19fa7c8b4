/* --profile, `profile ls` and `profile show`. */
#include "cli/profile.h"

#include <stdio.h>

#include "cli/sandbox_commands.h"

static bool skip_value(void *field, const char *value, struct error *error)
{
    (void)field;
    (void)value;
    (void)error;
    return true;
}

const struct option_spec profile_options[] = {
    {"profile", 0, "NAME|FILE", skip_value, 0, "options from a file, beneath these; repeatable"},
    {0},
};

/* A first reading, which leaves the arguments as they are. Mistakes are for the second to tell. */
static void find_profiles(const struct command *command, char **arguments, bool has_operand,
                          struct strings *found)
{
    AUTO_FREE struct option_spec *options = run_options_for(command->run_options, command->options);
    AUTO_STRINGS struct strings flagged = {0};
    struct option_reader reader = {command->name, options, true, false};
    struct error ignored;
    size_t count = 0;
    while (arguments[count])
        count++;
    AUTO_FREE char **words =
        memcpy(allocate(count + 1, sizeof *words), arguments, count * sizeof *words);
    for (struct option_spec *option = options; option->name; option++) {
        option->set = text_equal(option->name, "profile") ? add_text : skip_value;
        option->offset = 0;
    }
    if (!options_read(&reader, words, &flagged, &ignored) || (has_operand && !words[0]) ||
        (has_operand && !options_read(&reader, words + 1, &flagged, &ignored)) ||
        reader.help_was_asked)
        return;
    if (has_operand)
        strings_add(found, words[0]);
    write_strings(&flagged, found);
}

static bool apply_profiles(const struct strings *names, struct specification *specification,
                           struct profile *first, struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        AUTO_PROFILE struct profile later = {0};
        struct profile *profile = first && i == 0 ? first : &later;
        if (!profile_load(profile, names->items[i], error) ||
            !profile_apply(profile, specification, error))
            return false;
    }
    return true;
}

bool options_parse_over_profiles(const struct command *command, char **arguments,
                                 struct specification *specification, struct profile *first,
                                 struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    struct error later;
    find_profiles(command, arguments, first != NULL, &names);
    bool is_read = apply_profiles(&names, specification, first, error);
    /* These two would contradict each other, so either flag overrides both. */
    const char *workspace = specification->workspace;
    bool no_workspace = specification->no_workspace;
    specification->workspace = NULL;
    specification->no_workspace = false;
    is_read &= (first ? options_parse_around_name
                      : options_parse)(command, arguments, specification, is_read ? error : &later);
    if (!specification->workspace && !specification->no_workspace) {
        specification->workspace = workspace;
        specification->no_workspace = no_workspace;
    }
    return is_read;
}

static const struct option_spec report_options[] = {
    {"json", 0, NULL, set_flag, 0, "print JSON"},
    {0},
};

/* Its summary is the comment that it begins with. */
static json_t *describe(struct profile *profile)
{
    char summary[200] = "";
    const char *text = buffer_text(&profile->text);
    if (*text == '#') {
        text += strspn(text, "# \t");
        text_format(summary, sizeof summary, "%.*s", (int)strcspn(text, "\r\n"), text);
    }
    return json_pack("{so so so}", "name", json_text(profile->name), "path",
                     json_text_or_null(profile->path), "summary", json_text(summary));
}

static void print_escaped(const char *text, size_t length)
{
    AUTO_FREE char *escaped = allocate(4 * length + 1, 1);
    text_escape(escaped, 4 * length + 1, text, length);
    fputs(escaped, stdout);
}

static void print_table(const json_t *profiles)
{
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(profiles); i++)
        width = MAX(width, (int)strlen(text_at(json_array_get(profiles, i), "name")));
    printf("%-*s  %-7s  %s\n", width, "NAME", "FROM", "SUMMARY");
    for (size_t i = 0; i < json_array_size(profiles); i++) {
        const json_t *profile = json_array_get(profiles, i);
        char row[KIB];
        text_format(row, sizeof row, "%-*s  %-7s  %s", width, text_at(profile, "name"),
                    *text_at(profile, "path") ? "yours" : "shipped", text_at(profile, "summary"));
        print_escaped(row, strlen(row));
        putchar('\n');
    }
}

static int list(const struct command *command, char **operands)
{
    AUTO_STRINGS struct strings names = {0};
    bool as_json = false;
    struct error error;
    if (!options_parse(command, operands, &as_json, &error) ||
        !operands_expect(command, operands, 0, &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    json_t *profiles = json_array();
    AUTO_JSON json_t *report = json_pack("{si so}", "schema", JSON_SCHEMA, "profiles", profiles);
    profile_list_names(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_PROFILE struct profile profile = {0};
        if (profile_load(&profile, names.items[i], &error))
            json_array_append_new(profiles, describe(&profile));
        else
            say("%s", error.text);
    }
    if (as_json)
        json_print(report);
    else
        print_table(profiles);
    return 0;
}

static void print_text(const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\t\r\n");
        print_escaped(text, length);
        text += length;
        putchar(*text == '\t' ? '\t' : '\n');
        text += text_starts_with(text, "\r\n") ? 2 : *text != '\0';
    }
}

static int show(const struct command *command, char **operands)
{
    AUTO_PROFILE struct profile profile = {0};
    struct specification trial = {0};
    bool as_json = false;
    struct error error;
    bool is_valid = options_parse(command, operands, &as_json, &error) &&
                    operands_expect(command, operands, 1, &error) &&
                    profile_load(&profile, operands[0], &error) &&
                    profile_apply(&profile, &trial, &error);
    specification_free(&trial);
    if (!is_valid)
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *report = json_pack("{si}", "schema", JSON_SCHEMA);
    json_object_update_new(report, describe(&profile));
    json_object_set_new(report, "options", profile_parse(&profile, &error));
    if (as_json)
        json_print(report);
    else
        print_text(buffer_text(&profile.text));
    return 0;
}

const struct command command_profile_ls = {
    .name = "profile ls",
    .operands = "",
    .summary = "List your profiles and the shipped ones",
    .example = "bulkhead profile ls",
    .options = report_options,
    .main = list,
};

const struct command command_profile_show = {
    .name = "profile show",
    .operands = "PROFILE",
    .summary = "Check a profile, and print it",
    .example = "bulkhead profile show codex",
    .options = report_options,
    .main = show,
};
