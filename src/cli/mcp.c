#include "cli/sandbox_commands.h"
#include "mcp/server.h"

enum {
    DEFAULT_MAX_SANDBOXES = 8
};

struct settings {
    struct specification specification;
    uint32_t max_sandboxes;
};

static const struct option_spec options[] = {
    {"max-sandboxes", 0, "N", set_count, offsetof(struct settings, max_sandboxes),
     "that the agent may have (default: 8)"},
    {0},
};

static void describe_network(const struct policy *policy, struct buffer *out)
{
    static const char opening[] =
        "Work in a sandbox from create_sandbox. Its network reaches only what the "
        "operator allows, and you cannot change that. The rules:";
    buffer_append(out, opening, strlen(opening));
    for (size_t i = 0; i < policy->count; i++) {
        const char *verb = policy->rules[i]->deny ? "\ndeny " : "\nallow ";
        buffer_append(out, verb, strlen(verb));
        buffer_append(out, policy->rules[i]->text, strlen(policy->rules[i]->text));
    }
    buffer_append(out, "\nAll else is refused.", strlen("\nAll else is refused."));
}

static void describe_secrets(const struct secrets *secrets, struct buffer *out)
{
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host *host = &secrets->hosts[i];
        AUTO_BUFFER struct buffer headers = {0};
        struct error line;
        if (host->is_for_setup)
            continue;
        error_set(&line, "\n$%s stands for a credential. It works only to %s:%u, in a header: %s.",
                  host->secret->variable, host->name, host->port,
                  secret_host_headers(host, &headers));
        buffer_append(out, line.text, strlen(line.text));
    }
}

/* Mistakes show now, to the operator, and not at the agent's first call. */
static bool check(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    struct workspace workspace = {0};
    const char *path = specification->workspace ? specification->workspace : ".";
    bool is_usable = specification_complete(specification, error) &&
                     secrets_take(&plan->access.secrets, &plan->access.policy,
                                  &plan->access.setup_policy, error) &&
                     (specification->no_workspace || workspace_open(&workspace, path, error)) &&
                     accelerator_choose(&plan->machine.accelerator, error);
    workspace_free(&workspace);
    return is_usable;
}

static bool serve(struct settings *settings, struct error *error)
{
    const struct access *access = &settings->specification.plan.access;
    AUTO_BUFFER struct buffer instructions = {0};
    struct tool_setup setup = {.specification = &settings->specification,
                               .max_sandboxes = settings->max_sandboxes};
    uint32_t unique;
    random_fill(&unique, sizeof unique);
    text_format(setup.owner, sizeof setup.owner, "mcp-%08x-", unique);
    describe_network(&access->policy, &instructions);
    describe_secrets(&access->secrets, &instructions);
    return mcp_serve(&setup, buffer_text(&instructions), error);
}

static int mcp(const struct command *command, char **arguments)
{
    struct settings settings = {.max_sandboxes = DEFAULT_MAX_SANDBOXES};
    struct error error;
    bool served = options_parse(command, arguments, &settings, &error) &&
                  operands_expect(command, arguments, 0, &error) &&
                  check(&settings.specification, &error) && serve(&settings, &error);
    specification_free(&settings.specification);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_mcp = {
    .name = "mcp",
    .operands = "",
    .summary = "Serve sandboxes to an agent, over the Model Context Protocol on stdio",
    .example = "bulkhead mcp --image debian --allow pypi.org --allow files.pythonhosted.org",
    .run_options = FOR_MCP,
    .options = options,
    .main = mcp,
};
