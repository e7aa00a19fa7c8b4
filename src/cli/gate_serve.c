#include "base/text.h"
#include "cli/commands.h"
#include "supervisor/serve.h"

static bool set_listen(void *field, const char *value, struct error *error)
{
    struct serve_plan *plan = field;
    if (!text_starts_with(value, "vhost-user:") || !value[strlen("vhost-user:")])
        return fail(error, "'%s' is not vhost-user:PATH", value);
    plan->config.link = LINK_VHOST_USER;
    plan->socket_path = value + strlen("vhost-user:");
    return true;
}

#define AT(member) offsetof(struct serve_plan, member)

static const struct option_spec options[] = {
    {"listen", 0, "KIND:PATH", set_listen, 0, "the socket for the VMM: vhost-user:PATH"},
    {"allow", 0, "RULE", add_allow, AT(policy), "permit a host, *.domain or address[:ports]"},
    {"deny", 0, "RULE", add_deny, AT(policy), "refuse one, whatever else allows it"},
    {"mtu", 0, "N", set_count, AT(config.mtu), "of the guest's link (default: 1500)"},
    {"max-flows", 0, "N", set_count, AT(config.max_flows), "open at once (default: 16384)"},
    {"no-guest-offloads", 0, NULL, set_flag, AT(config.no_receive_offloads),
     "send the guest no large frames, so that it can use XDP"},
    {"quiet", 'q', NULL, set_quiet, 0, "print no denials or drops, only failures"},
    {0},
};

static bool check_plan(const struct serve_plan *plan, struct error *error)
{
    if (!plan->socket_path)
        return fail(error, "say where the VMM connects: --listen vhost-user:PATH");
    if (plan->config.mtu < MTU_MIN || plan->config.mtu > MTU_MAX)
        return fail(error, "--mtu must be between %d and %d", MTU_MIN, MTU_MAX);
    return plan->config.max_flows <= FLOWS_MAX ||
           fail(error, "--max-flows must be between 1 and %d", FLOWS_MAX);
}

static int serve(const struct command *command, char **operands)
{
    struct serve_plan plan = {.config.mtu = MTU_DEFAULT};
    struct error error;
    bool served = options_parse(command, operands, &plan, &error) &&
                  operands_expect(command, operands, 0, &error) && check_plan(&plan, &error) &&
                  serve_run(&plan, &error);
    policy_free(&plan.policy);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_gate_serve = {
    .name = "gate serve",
    .operands = "",
    .summary = "Give another VMM's guest a network through the gate",
    .example = "bulkhead gate serve --listen vhost-user:/run/vm1.sock --allow deb.debian.org",
    .options = options,
    .main = serve,
};
