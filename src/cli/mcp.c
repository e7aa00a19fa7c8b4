#include "cli/access_options.h"
#include "cli/job_options.h"
#include "cli/sandbox_commands.h"
#include "mcp/server.h"
#include "supervisor/accelerator.h"
#include "workspace/copy_in.h"

enum {
    DEFAULT_MAX_SANDBOXES = 8
};

struct settings {
    struct access access;
    enum accelerator accelerator;
    uint64_t size;
    uint32_t cpus, max_sandboxes;
    const char *text, *workspace;
    bool flag, no_workspace;
};

#define AT(member) offsetof(struct settings, member)

/* All but the last are `run`'s. They are read here to find mistakes early, and passed on as typed.
 */
static const struct option_spec options[] = {
    {"image", 0, "NAME", set_text, AT(text), "root file system (default: busybox)"},
    {"workspace", 0, "DIR", set_text, AT(workspace), "copied into each sandbox (default: .)"},
    {"no-workspace", 0, NULL, set_flag, AT(no_workspace), "start in an empty /workspace"},
    {"include-ignored", 0, NULL, set_flag, AT(flag), "also copy what git ignores"},
    ACCESS_OPTIONS(AT(access)),
    {"setup", 0, "'SHELL'", set_text, AT(text), "run this first in each, as root"},
    {"setup-allow", 0, "RULE", add_allow, AT(access.setup_policy),
     "permit a host until the setup has ended"},
    {"env", 'e', "VAR[=VALUE]", set_text, AT(text), "set a variable, or pass your own"},
    {"user", 'u', "USER[:GROUP]", set_text, AT(text), "by name or number (default: the image's)"},
    {"label", 0, "KEY=VALUE", set_text, AT(text), "for `ps` and the event log"},
    {"cpus", 0, "N", set_count, AT(cpus), "processors of each (default: 1)"},
    {"memory", 0, "SIZE", set_size, AT(size), "RAM of each (default: 1G)"},
    {"disk", 0, "SIZE", set_size, AT(size), "room for all writes of each (default: 8G)"},
    {"timeout", 0, "DURATION", set_duration, AT(size), "end each after this long"},
    {"accel", 0, "auto|kvm|tcg", set_accelerator, AT(accelerator), "tcg is no security boundary"},
    {"kernel", 0, "PATH", set_text, AT(text), "a linux-image .deb, its directory or a vmlinuz"},
    {"max-sandboxes", 0, "N", set_count, AT(max_sandboxes), "that the agent may have (default: 8)"},
    {0},
};

static void copy_run_options(char **arguments, struct strings *out)
{
    for (; *arguments; arguments++) {
        if (text_equal(*arguments, "--max-sandboxes") && arguments[1])
            arguments++;
        else if (!text_starts_with(*arguments, "--max-sandboxes="))
            strings_add(out, *arguments);
    }
}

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
        struct error line;
        error_set(&line, "\n$%s stands for a credential. It works only in the %s header, to %s:%u.",
                  host->secret->variable, host->secret->header, host->name, host->port);
        buffer_append(out, line.text, strlen(line.text));
    }
}

static int mcp(const struct command *command, char **arguments)
{
    struct settings settings = {.workspace = ".", .max_sandboxes = DEFAULT_MAX_SANDBOXES};
    struct workspace workspace = {0};
    AUTO_BUFFER struct buffer instructions = {0};
    char program[PATH_MAX];
    struct tool_setup setup = {.program = program, .secrets = &settings.access.secrets};
    struct error error;
    uint32_t unique;
    random_fill(&unique, sizeof unique);
    text_format(setup.owner, sizeof setup.owner, "mcp-%08x-", unique);
    copy_run_options(arguments, &setup.run_options);
    bool served = options_parse(command, arguments, &settings, &error) &&
                  operands_expect(command, arguments, 0, &error) &&
                  secrets_take(&settings.access.secrets, &settings.access.policy, &error) &&
                  own_program("bulkhead", program, &error) &&
                  (settings.no_workspace || workspace_open(&workspace, settings.workspace, &error));
    setup.max_sandboxes = settings.max_sandboxes;
    describe_network(&settings.access.policy, &instructions);
    describe_secrets(&settings.access.secrets, &instructions);
    served = served && accelerator_choose(&settings.accelerator, &error) &&
             mcp_serve(&setup, buffer_text(&instructions), &error);
    workspace_free(&workspace);
    access_free(&settings.access);
    strings_free(&setup.run_options);
    return served ? 0 : command_failed(&error, EXIT_OWN_FAILURE);
}

const struct command command_mcp = {
    .name = "mcp",
    .operands = "",
    .summary = "Serve sandboxes to an agent, over the Model Context Protocol on stdio",
    .example = "bulkhead mcp --image debian --allow pypi.org --allow files.pythonhosted.org",
    .options = options,
    .main = mcp,
};
