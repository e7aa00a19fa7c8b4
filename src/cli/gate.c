/* `gate serve` and `gate exec`, which share all their options but one. */
#include "cli/commands.h"
#include "operations/access_options.h"
#include "supervisor/service/serve.h"
#include "supervisor/service/wrapped_vmm.h"

struct settings {
    struct service_plan plan;
    const char *socket_path;
};

static const char *after(const char *value, const char *prefix)
{
    return text_starts_with(value, prefix) && value[strlen(prefix)] ? value + strlen(prefix) : NULL;
}

static bool set_listen(void *field, const char *value, struct error *error)
{
    struct settings *settings = field;
    const char *stream = after(value, "stream:");
    settings->plan.config.link = stream ? LINK_STREAM : LINK_VHOST_USER;
    settings->socket_path = stream ? stream : after(value, "vhost-user:");
    return settings->socket_path ||
           fail(error, "'%s' is not vhost-user:PATH or stream:PATH", value);
}

static bool set_uplink(void *field, const char *value, struct error *error)
{
    struct service_plan *plan = field;
    plan->tap_name = after(value, "tap:");
    plan->config.has_tap = plan->tap_name != NULL;
    return plan->tap_name || text_equal(value, "sockets") ||
           fail(error, "'%s' is not sockets or tap:NAME", value);
}

static bool set_rate(void *field, const char *value, struct error *error)
{
    return set_size(field, value, error) &&
           ((*(uint64_t *)field >= KIB && *(uint64_t *)field <= RATE_MAX) ||
            fail(error, "it must be between 1K and 1T; a size takes K, M or G, as in 10M"));
}

#define AT(member) offsetof(struct settings, plan.member)

static const struct option_spec options[] = {
    {"listen", 0, "KIND:PATH", set_listen, 0, "the VMM's socket: vhost-user:PATH or stream:PATH"},
    {"uplink", 0, "KIND", set_uplink, offsetof(struct settings, plan),
     "sockets (default), or tap:NAME to validate only"},
    RULE_OPTIONS(AT(access.policy)),
    OPTION_SECRET(AT(access.secrets)),
    OPTION_SECRET_HEADER(AT(access.secrets)),
    OPTION_SECRET_COMMAND(AT(access.secrets)),
    OPTION_NO_MASKING(AT(access.secrets)),
    OPTION_NAME_RANGE(AT(access.name_range)),
    OPTION_UPSTREAM_PROXY(AT(access.proxy)),
    OPTION_UPSTREAM_CA(AT(access.upstream_ca)),
    OPTION_LOG_QUOTA(AT(access.log_quota)),
    OPTION_QUARANTINE_ON_FAULT(AT(access.quarantines_on_fault)),
    {"name", 0, "NAME", set_name, AT(name), "for `ps`, `allow`, `events` and `quarantine`"},
    {"ca-file", 0, "FILE", set_text, AT(ca_path), "write the CA that the guest must trust there"},
    {"env-file", 0, "FILE", set_text, AT(env_path), "and the secrets' placeholders, as VAR=VALUE"},
    {"mtu", 0, "N", set_mtu, AT(config.mtu), "of the guest's link (default: 1500)"},
    {"max-flows", 0, "N", set_count, AT(config.max_flows),
     "open at once (default: half the local ports)"},
    {"max-packets", 0, "N", set_count, AT(config.packets_per_second), "a second, each way"},
    {"max-bytes", 0, "SIZE", set_rate, AT(config.bytes_per_second), "a second, each way"},
    {"counters", 0, "FILE", set_text, AT(json_path), "keep the counters there, as JSON"},
    {"prometheus", 0, "FILE", set_text, AT(prometheus_path),
     "the same, in Prometheus's text format"},
    {"segment-all", 0, NULL, set_flag, AT(config.segment_all), "never give the tap a TSO frame"},
    {"no-guest-offloads", 0, NULL, set_flag, AT(config.no_receive_offloads),
     "send the guest no large frames, as XDP needs"},
    {"quiet", 'q', NULL, set_quiet, 0, "print no denials or drops, only failures"},
    {0},
};

static bool check_plan(struct service_plan *plan, struct error *error)
{
    if (plan->tap_name &&
        (plan->access.policy.count > 0 || plan->access.proxy.host[0] || plan->config.max_flows))
        return fail(
            error,
            "the tap uplink only validates, so --allow, --deny, a proxy and --max-flows would "
            "do nothing; use the host's firewall, or --uplink sockets");
    if (plan->config.max_flows > FLOWS_MAX)
        return fail(error, "--max-flows must be between 1 and %d", FLOWS_MAX);
    if (!access_complete(&plan->access, error))
        return false;
    if (plan->access.secrets.count && !plan->env_path)
        return fail(error, "the guest needs the secrets' placeholders; add --env-file FILE");
    return plan->ca_path || plan->tap_name ||
           !(plan->access.secrets.count || policy_has_inspected_rules(&plan->access.policy)) ||
           fail(error, "secrets and rules for paths need the guest to trust the gate's own CA; "
                       "add --ca-file FILE");
}

static int serve(const struct command *command, char **operands)
{
    struct settings settings = {.plan.config.mtu = MTU_DEFAULT};
    struct error error;
    bool served =
        options_parse(command, operands, &settings, &error) &&
        operands_expect(command, operands, 0, &error) && check_plan(&settings.plan, &error) &&
        (settings.socket_path ||
         fail(&error, "say where the VMM connects: --listen vhost-user:PATH or stream:PATH")) &&
        serve_run(&settings.plan, settings.socket_path, &error);
    access_free(&settings.plan.access);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

static int exec(const struct command *command, char **operands)
{
    struct settings settings = {.plan.config = {.link = LINK_STAND_IN, .mtu = MTU_DEFAULT}};
    struct error error;
    bool usable = options_parse(command, operands, &settings, &error) &&
                  check_plan(&settings.plan, &error) &&
                  (operands[0] || operands_expect(command, operands, 1, &error));
    int status = usable ? wrapped_vmm_run(&settings.plan, operands)
                        : command_failed(&error, EXIT_OWN_FAILURE);
    access_free(&settings.plan.access);
    return status;
}

const struct command command_gate_serve = {
    .name = "gate serve",
    .operands = "",
    .summary = "Give another VMM's guest a network through the gate",
    .example = "bulkhead gate serve --listen vhost-user:/run/vm1.sock --allow deb.debian.org",
    .options = options,
    .main = serve,
};

const struct command command_gate_exec = {
    .name = "gate exec",
    .operands = "-- VMM [ARG...]",
    .summary = "Run a VMM that gets the gate when it asks for a tap",
    .example = "bulkhead gate exec --allow pypi.org -- firecracker --no-api --config-file vm.json",
    .options = options + 1,
    .runs_program = true,
    .main = exec,
};
