/* `port add`, `port rm` and `port ls`. */
#include <stdio.h>

#include "cli/sandbox_commands.h"
#include "operations/ports.h"

static const struct option_spec options[] = {
    {"json", 0, NULL, set_flag, 0, "print the sandbox's ports as JSON"}, {0}};

static bool carry_out(const struct command *command, char **operands, struct published_ports *ports,
                      struct error *error)
{
    if (!operands_expect(command, operands, command == &command_port_ls ? 1 : 2, error))
        return false;
    if (command == &command_port_add)
        return operation_port_add(operands[0], operands[1], ports, error);
    if (command == &command_port_rm)
        return operation_port_remove(operands[0], operands[1], ports, error);
    return operation_port_list(operands[0], ports, error);
}

static int port(const struct command *command, char **operands)
{
    struct published_ports ports;
    struct error error;
    bool as_json = false;
    if (!options_parse(command, operands, &as_json, &error) ||
        !carry_out(command, operands, &ports, &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *report = json_pack("{si s[]}", "schema", JSON_SCHEMA, "ports");
    AUTO_JSON json_t *texts = published_ports_json(&ports);
    for (size_t i = 0; i < ports.count; i++) {
        json_array_append_new(value_at(report, "ports"), published_port_json(&ports.ports[i]));
        if (!as_json && command == &command_port_ls)
            puts(text_in(texts, i));
    }
    if (as_json)
        json_print(report);
    return 0;
}

const struct command command_port_add = {
    .name = "port add",
    .operands = "NAME [ADDR:]HOSTPORT:GUESTPORT",
    .summary = "Publish one more TCP port of a sandbox, on 127.0.0.1 unless ADDR is given",
    .example = "bulkhead port add work 8080:3000",
    .options = options,
    .main = port,
};

const struct command command_port_rm = {
    .name = "port rm",
    .operands = "NAME [ADDR:]HOSTPORT[:GUESTPORT]",
    .summary = "Close a published port, and its connections",
    .example = "bulkhead port rm work 8080",
    .options = options,
    .main = port,
};

const struct command command_port_ls = {
    .name = "port ls",
    .operands = "NAME",
    .summary = "List a sandbox's published ports",
    .example = "bulkhead port ls work",
    .options = options,
    .main = port,
};
