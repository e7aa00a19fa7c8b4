#include <stdio.h>

#include "base/units.h"
#include "cli/commands.h"
#include "operations/operations.h"

static int create(const struct command *command, char **operands)
{
    uint64_t size = VOLUME_SIZE_DEFAULT;
    struct error error;
    return options_parse(command, operands, &size, &error) &&
                   operands_expect(command, operands, 1, &error) &&
                   operation_create_volume(operands[0], size, &error)
               ? 0
               : command_failed(&error, EXIT_OWN_FAILURE);
}

static void print_row(const json_t *volume, int width)
{
    size_t index;
    const json_t *user, *users = value_at(volume, "sandboxes");
    printf("%-*s  %-9s  %-9s  %s", width, text_at(volume, "name"),
           format_size((uint64_t)number_at(volume, "size")).text,
           format_size((uint64_t)number_at(volume, "used")).text,
           json_array_size(users) ? "" : "-");
    json_array_foreach (users, index, user)
        printf("%s%s (%s%s)", index ? ", " : "", text_at(user, "name"), text_at(user, "state"),
               flag_at(user, "read_only") ? ", ro" : "");
    putchar('\n');
}

static int list(const struct command *command, char **operands)
{
    bool as_json = false;
    struct error error;
    AUTO_JSON json_t *volumes = NULL;
    if (!options_parse(command, operands, &as_json, &error) ||
        !operands_expect(command, operands, 0, &error) || !(volumes = volumes_list(&error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *report = json_pack("{si sO}", "schema", JSON_SCHEMA, "volumes", volumes);
    if (as_json) {
        json_print(report);
        return 0;
    }
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        width = MAX(width, (int)strlen(text_at(json_array_get(volumes, i), "name")));
    printf("%-*s  %-9s  %-9s  %s\n", width, "NAME", "SIZE", "USED", "SANDBOXES");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        print_row(json_array_get(volumes, i), width);
    return 0;
}

static int remove_volumes(const struct command *command, char **operands)
{
    bool force = false;
    struct error error;
    int status = 0;
    if (!options_parse(command, operands, &force, &error) ||
        (!*operands && !operands_expect(command, operands, 1, &error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    for (; *operands; operands++)
        if (!volume_remove(*operands, force, &error))
            status = command_failed(&error, EXIT_OWN_FAILURE);
    return status;
}

const struct command command_volume_create = {
    .name = "volume create",
    .operands = "VOLUME",
    .summary = "Make a volume of another size; --volume makes the others by itself",
    .example = "bulkhead volume create --size 200G models",
    .options =
        (const struct option_spec[]){
            {"size", 0, "SIZE", set_size, 0, "the most that it can hold (default: 32G)"}, {0}},
    .main = create,
};

const struct command command_volume_ls = {
    .name = "volume ls",
    .operands = "",
    .summary = "List the volumes, and the sandboxes that use them",
    .example = "bulkhead volume ls --json",
    .options = (const struct option_spec[]){{"json", 0, NULL, set_flag, 0, "print JSON"}, {0}},
    .main = list,
};

const struct command command_volume_rm = {
    .name = "volume rm",
    .operands = "VOLUME...",
    .summary = "Remove volumes, with all that is on them",
    .example = "bulkhead volume rm npm-cache",
    .options =
        (const struct option_spec[]){
            {"force", 'f', NULL, set_flag, 0, "even if a stopped sandbox uses it"}, {0}},
    .main = remove_volumes,
};
