#include "cli/policy_commands.h"
#include "supervisor/orders.h"

enum {
    PATIENCE_MS = 30 * 1000
};

static int allow(const struct command *command, char **operands)
{
    uint64_t duration_ms = 0;
    struct error error;
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (!options_parse(command, operands, &duration_ms, &error) ||
        !operands_expect(command, operands, 2, &error) ||
        !registry_find(&entry, operands[0], &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *order = json_pack("{ss so sI}", "order", "allow", "rule",
                                        json_text(operands[1]), "for_ms", (json_int_t)duration_ms);
    AUTO_JSON json_t *answer = orders_send(&entry, order, NULL, PATIENCE_MS, &error);
    return answer ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_allow = {
    .name = "allow",
    .operands = "NAME RULE",
    .summary = "Let a running sandbox reach one more host",
    .example = "bulkhead allow work @pypi --for 10m",
    .options = (const struct option_spec[]){{"for", 0, "DURATION", set_duration, 0,
                                             "then end the grant, and its connections"},
                                            {0}},
    .main = allow,
};
