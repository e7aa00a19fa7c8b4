/* `pause`, `snapshot` and `fork`. */
#include <stdio.h>

#include "base/units.h"
#include "cli/sandbox_commands.h"
#include "operations/operations.h"

static const struct option_spec no_options[] = {{0}};

static int pause_sandboxes(const struct command *command, char **operands)
{
    struct error error;
    int status = 0;
    if (!options_parse(command, operands, NULL, &error) ||
        (!*operands && !operands_expect(command, operands, 1, &error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    for (; *operands; operands++)
        if (!operation_pause(*operands, &error))
            status = command_failed(&error, EXIT_OWN_FAILURE);
    return status;
}

static int create(const struct command *command, char **operands)
{
    struct error error;
    return options_parse(command, operands, NULL, &error) &&
                   operands_expect(command, operands, 2, &error) &&
                   operation_create_snapshot(operands[0], operands[1], &error)
               ? 0
               : command_failed(&error, EXIT_OWN_FAILURE);
}

static void print_table(const json_t *snapshots)
{
    size_t index;
    const json_t *each;
    int width = (int)strlen("NAME");
    json_array_foreach (snapshots, index, each)
        width = MAX(width, (int)strlen(text_at(each, "name")));
    printf("%-*s  %-20s  %-9s  %-9s  %s\n", width, "NAME", "CREATED", "OWN", "SHARED", "SOURCE");
    json_array_foreach (snapshots, index, each)
        printf("%-*s  %.19sZ  %-9s  %-9s  %s%s%s\n", width, text_at(each, "name"),
               text_at(each, "created"), format_size((uint64_t)number_at(each, "own_bytes")).text,
               format_size((uint64_t)number_at(each, "shared_bytes")).text,
               text_at(each, "source.name"), flag_at(each, "has_memory") ? "" : "  [disk only]",
               flag_at(each, "quarantined") ? "  [quarantined]" : "");
}

static int list(const struct command *command, char **operands)
{
    bool as_json = false;
    struct error error;
    AUTO_JSON json_t *snapshots = NULL;
    if (!options_parse(command, operands, &as_json, &error) ||
        !operands_expect(command, operands, 0, &error) ||
        !(snapshots = operation_list_snapshots(&error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *report = json_pack("{si sO}", "schema", JSON_SCHEMA, "snapshots", snapshots);
    if (as_json)
        json_print(report);
    else
        print_table(snapshots);
    return 0;
}

static int remove_snapshots(const struct command *command, char **operands)
{
    struct error error;
    int status = 0;
    if (!options_parse(command, operands, NULL, &error) ||
        (!*operands && !operands_expect(command, operands, 1, &error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    for (; *operands; operands++) {
        AUTO_ENTRY struct sandbox_entry snapshot = {0};
        if (!operation_find_snapshot(&snapshot, *operands, &error) ||
            !operation_remove(*operands, false, &error))
            status = command_failed(&error, EXIT_OWN_FAILURE);
    }
    return status;
}

static int fork_sandbox(const struct command *command, char **operands)
{
    struct specification specification = {0};
    struct error error;
    bool is_done =
        options_parse(command, operands, &specification, &error) &&
        ((operands[0] && operands[1]) || operands_expect(command, operands, 2, &error)) &&
        operation_fork(operands[0], operands + 1, &specification, &error);
    specification_free(&specification);
    return is_done ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_pause = {
    .name = "pause",
    .operands = "NAME...",
    .summary = "Save a sandbox's memory and end its processes on the host; `start` goes on",
    .example = "bulkhead pause work",
    .options = no_options,
    .main = pause_sandboxes,
};

const struct command command_snapshot_create = {
    .name = "snapshot create",
    .operands = "NAME SNAPSHOT",
    .summary = "Save a sandbox as it is, for `run --from`, and leave it running",
    .example = "bulkhead snapshot create work warm",
    .options = no_options,
    .main = create,
};

const struct command command_snapshot_ls = {
    .name = "snapshot ls",
    .operands = "",
    .summary = "List the snapshots, with the room that each takes alone and with others",
    .example = "bulkhead snapshot ls --json",
    .options = (const struct option_spec[]){{"json", 0, NULL, set_flag, 0, "print JSON"}, {0}},
    .main = list,
};

const struct command command_snapshot_rm = {
    .name = "snapshot rm",
    .operands = "SNAPSHOT...",
    .summary = "Remove snapshots; their clones stay",
    .example = "bulkhead snapshot rm warm",
    .options = no_options,
    .main = remove_snapshots,
};

const struct command command_fork = {
    .name = "fork",
    .operands = "NAME NEW...",
    .summary = "Make running clones of a sandbox, with its processes and files",
    .example = "bulkhead fork work try-1 try-2 try-3",
    .run_options = FOR_FORK,
    .main = fork_sandbox,
};
