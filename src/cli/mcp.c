#include <unistd.h>

#include "base/digest.h"
#include "cli/sandbox_commands.h"
#include "mcp/server.h"

enum {
    DEFAULT_MAX_SANDBOXES = 8
};

struct settings {
    struct specification specification;
    uint32_t max_sandboxes;
    bool needs_root;
    struct digest command_line; /* with the directory that it was given in */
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

static bool check_workspace(struct settings *settings, struct error *error)
{
    struct specification *specification = &settings->specification;
    struct workspace workspace = {0};
    const char *path = specification->workspace ? specification->workspace : ".";
    bool is_usable = specification->no_workspace || workspace_open(&workspace, path, error);
    workspace_free(&workspace);
    if (is_usable || specification->workspace)
        return is_usable;
    notify("the current directory cannot be the workspace, so that is the client's first root, or "
           "none; --workspace names one");
    specification->no_workspace = settings->needs_root = true;
    return true;
}

/* Mistakes show now, to the operator, and not at the agent's first call. */
static bool check(struct settings *settings, struct error *error)
{
    struct sandbox_plan *plan = &settings->specification.plan;
    return specification_complete(&settings->specification, error) &&
           secrets_take(&plan->access.secrets, &plan->access.policy, &plan->access.setup_policy,
                        error) &&
           check_workspace(settings, error) &&
           accelerator_choose(&plan->machine.accelerator, error);
}

static struct digest digest_of_command_line(char *const *arguments)
{
    struct digester digester = {0};
    AUTO_FREE char *directory = get_current_dir_name();
    digester_add(&digester, directory ? directory : "", directory ? strlen(directory) : 0);
    for (; *arguments; arguments++)
        digester_add(&digester, *arguments, strlen(*arguments) + 1);
    return digester_finish(&digester);
}

static bool serve(struct settings *settings, struct error *error)
{
    const struct access *access = &settings->specification.plan.access;
    AUTO_BUFFER struct buffer instructions = {0};
    struct tool_setup setup = {.specification = &settings->specification,
                               .needs_root = settings->needs_root,
                               .max_sandboxes = settings->max_sandboxes};
    uint32_t unique;
    random_fill(&unique, sizeof unique);
    text_format(setup.family, sizeof setup.family, "mcp-%.8s-", settings->command_line.hex);
    text_format(setup.owner, sizeof setup.owner, "%s%06x", setup.family, unique >> 8);
    describe_network(&access->policy, &instructions);
    describe_secrets(&access->secrets, &instructions);
    return mcp_serve(&setup, buffer_text(&instructions), error);
}

static int mcp(const struct command *command, char **arguments)
{
    struct settings settings = {.max_sandboxes = DEFAULT_MAX_SANDBOXES,
                                .command_line = digest_of_command_line(arguments)};
    struct error error;
    bool served = options_parse(command, arguments, &settings, &error) &&
                  operands_expect(command, arguments, 0, &error) && check(&settings, &error) &&
                  serve(&settings, &error);
    specification_free(&settings.specification);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_mcp = {
    .name = "mcp",
    .operands = "",
    .summary = "Serve sandboxes to an agent, over the Model Context Protocol on stdio",
    .example = "bulkhead mcp --image docker.io/library/python:3 --allow @pypi",
    .run_options = FOR_MCP,
    .options = options,
    .main = mcp,
};
