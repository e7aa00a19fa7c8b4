/* `ps` and `logs`: what there is to see of sandboxes. */
#include <stdio.h>

#include "cli/sandbox_commands.h"
#include "operations/on_node.h"
#include "store/output_log.h"
#include "store/registry.h"

struct settings {
    bool as_json;
    const char *label;
};

static const struct option_spec ps_options[] = {
    {"label", 0, "KEY[=VALUE]", set_text, offsetof(struct settings, label),
     "only those with this label"},
    {"json", 0, NULL, set_flag, offsetof(struct settings, as_json), "print JSON"},
    {0},
};

static bool has_label(const json_t *record, const char *wanted)
{
    size_t length = strcspn(wanted, "=");
    const char *value =
        json_string_value(json_object_getn(json_object_get(record, "labels"), wanted, length));
    return value && (!wanted[length] || text_equal(value, wanted + length + 1));
}

static void print_row(const json_t *record, int name_width)
{
    const json_t *result = json_object_get(record, "result");
    const char *name = text_at(record, "name"), *program = text_at(record, "program");
    char state[40], rest[512], escaped[sizeof rest];
    if (record_is_on_node(record))
        text_format(state, sizeof state, "on %.16s", text_at(record, "task.node"));
    else if (result && !text_equal(text_at(record, "state"), "paused"))
        text_format(state, sizeof state, "%s (%d)", text_at(result, "outcome"),
                    (int)json_integer_value(json_object_get(result, "exit_code")));
    else
        text_format(state, sizeof state, "%s", text_at(record, "state"));
    text_format(rest, sizeof rest, "%-12s  %s", text_at(record, "image"), *program ? program : "-");
    text_escape(escaped, sizeof escaped, rest, strlen(rest));
    printf("%-16s  %-*s  %-19s  %.19sZ  %s%s\n", text_at(record, "id"), name_width,
           *name ? name : "-", state, text_at(record, "created"), escaped,
           flag_at(record, "writes_may_be_missing") ? "  [writes may be missing]" : "");
    if (value_at(record, "damage"))
        say("%s is damaged, and its disk is kept: %s", registry_name(record),
            text_at(record, "damage"));
}

static int ps(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    AUTO_JSON json_t *records = NULL;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 0, &error) ||
        !(records = registry_list_with_fleet(&error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    int width = (int)strlen("NAME");
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *record = json_array_get(records, i);
        if (record_is_snapshot(record) || (settings.label && !has_label(record, settings.label)))
            json_array_remove(records, i);
        else
            width = MAX(width, (int)strlen(text_at(record, "name")));
    }
    AUTO_JSON json_t *report = json_pack("{si sO}", "schema", JSON_SCHEMA, "sandboxes", records);
    if (settings.as_json) {
        json_print(report);
        return 0;
    }
    printf("%-16s  %-*s  %-19s  %-20s  %-12s  %s\n", "ID", width, "NAME", "STATE", "CREATED",
           "IMAGE", "COMMAND");
    for (size_t i = 0; i < json_array_size(records); i++)
        print_row(json_array_get(records, i), width);
    return 0;
}

static int logs(const struct command *command, char **operands)
{
    bool follow = false;
    struct error error;
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (!options_parse(command, operands, &follow, &error) ||
        !operands_expect(command, operands, 1, &error) ||
        !registry_find_with_fleet(&entry, operands[0], &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    if (record_is_on_node(entry.record))
        return on_node_print_logs(&entry, follow);
    return output_log_print(entry.directory, follow ? registry_is_running : NULL, &error)
               ? 0
               : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_ps = {
    .name = "ps",
    .operands = "",
    .summary = "List the sandboxes that run, and those that are kept",
    .example = "bulkhead ps --label team=web --json",
    .options = ps_options,
    .main = ps,
};

const struct command command_logs = {
    .name = "logs",
    .operands = "NAME",
    .summary = "Print what a named or detached sandbox has printed",
    .example = "bulkhead logs -f work",
    .options =
        (const struct option_spec[]){{"follow", 'f', NULL, set_flag, 0, "go on until it ends"},
                                     {0}},
    .main = logs,
};
