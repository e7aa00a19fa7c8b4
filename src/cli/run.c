#include <fcntl.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/units.h"
#include "cli/commands.h"
#include "image/store.h"
#include "supervisor/sandbox.h"

enum {
    CPUS_MAX = 255
};
#define MEMORY_MIN (128 * MIB)
#define DISK_MIN (8 * MIB)
#define SIZE_LIMIT (8192 * GIB)

struct settings {
    struct sandbox_plan plan;
    const char *workspace, *out_directory, *kernel, *result_path;
    bool no_workspace, cold;
};

static void set_variable(struct strings *env, const char *assignment)
{
    size_t name_length = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], assignment, name_length) == 0) {
            free(env->items[i]);
            env->items[i] = copy_string(assignment);
            return;
        }
    }
    strings_add(env, assignment);
}

static bool add_variable(void *env, const char *text, struct error *error)
{
    if (!*text || *text == '=')
        return fail(error, "the variable has no name; write VAR=VALUE, or VAR to pass your own");
    if (strchr(text, '=')) {
        set_variable(env, text);
        return true;
    }
    for (char **ours = environ; *ours; ours++)
        if (text_starts_with(*ours, text) && (*ours)[strlen(text)] == '=')
            set_variable(env, *ours);
    return true;
}

static bool add_result(void *results, const char *path, struct error *error)
{
    return results_want(results, path, error);
}

static bool set_accelerator(void *field, const char *value, struct error *error)
{
    static const char *const names[] = {
        [ACCEL_AUTO] = "auto", [ACCEL_KVM] = "kvm", [ACCEL_TCG] = "tcg"};
    for (enum accelerator each = ACCEL_AUTO; each <= ACCEL_TCG; each++) {
        if (strcasecmp(value, names[each]) == 0) {
            *(enum accelerator *)field = each;
            return true;
        }
    }
    return fail(error, "'%s' is not auto, kvm or tcg", value);
}

#define AT(member) offsetof(struct settings, member)

static const struct option_spec options[] = {
    {"image", 0, "NAME", set_text, AT(plan.image_name), "root file system (default: busybox)"},
    {"workspace", 0, "DIR", set_text, AT(workspace), "copied to /workspace (default: .)"},
    {"no-workspace", 0, NULL, set_flag, AT(no_workspace), "start in an empty /workspace"},
    {"include-ignored", 0, NULL, set_flag, AT(plan.workspace.include_ignored),
     "also copy what git ignores"},
    {"out", 0, "PATH", add_result, AT(plan.results), "copy PATH back after the run; repeatable"},
    {"out-dir", 0, "DIR", set_text, AT(out_directory), "where to (default: ./bulkhead-out)"},
    {"allow", 0, "RULE", add_allow, AT(plan.policy), "permit a host, *.domain or address[:ports]"},
    {"deny", 0, "RULE", add_deny, AT(plan.policy), "refuse one, whatever else allows it"},
    {"env", 'e', "VAR[=VALUE]", add_variable, AT(plan.job.env), "set a variable, or pass your own"},
    {"interactive", 'i', NULL, set_flag, AT(plan.job.has_stdin), "pass standard input"},
    {"cpus", 0, "N", set_count, AT(plan.machine.cpus), "processors (default: 1)"},
    {"memory", 0, "SIZE", set_size, AT(plan.machine.memory), "RAM (default: 1G)"},
    {"disk", 0, "SIZE", set_size, AT(plan.machine.disk), "room for all writes (default: 8G)"},
    {"timeout", 0, "DURATION", set_duration, AT(plan.timeout_ms),
     "end with 124 after this, boot included"},
    {"accel", 0, "auto|kvm|tcg", set_accelerator, AT(plan.machine.accelerator),
     "tcg is no security boundary"},
    {"kernel", 0, "PATH", set_text, AT(kernel), "a linux-image .deb, its directory or a vmlinuz"},
    {"cold", 0, NULL, set_flag, AT(cold), "boot the guest's kernel, as every run does"},
    {"result", 0, "FILE", set_text, AT(result_path), "write outcome, timings and denials as JSON"},
    {"quiet", 'q', NULL, set_quiet, 0, "print no warnings or denials, only failures"},
    {0},
};

static bool check_size(const char *option, uint64_t size, uint64_t least, struct error *error)
{
    return (size >= least && size <= SIZE_LIMIT) ||
           fail(error, "%s must be between %s and %s; a size takes K, M or G, as in 2G", option,
                format_size(least).text, format_size(SIZE_LIMIT).text);
}

static bool check_settings(const struct settings *settings, char **operands, struct error *error)
{
    const struct machine *machine = &settings->plan.machine;
    if (!operands[0])
        return fail(error, "no command to run; for example: bulkhead run -- uname -a");
    if (settings->workspace && settings->no_workspace)
        return fail(error, "--workspace and --no-workspace contradict each other; give one");
    if (machine->cpus > CPUS_MAX)
        return fail(error, "--cpus must be between 1 and %d", CPUS_MAX);
    return check_size("--memory", machine->memory, MEMORY_MIN, error) &&
           check_size("--disk", machine->disk, DISK_MIN, error);
}

static bool prepare(struct settings *settings, char **operands, struct error *error)
{
    struct sandbox_plan *plan = &settings->plan;
    char qemu[PATH_MAX];
    if (!check_settings(settings, operands, error) || !tool_find(&tool_qemu, qemu, error))
        return false;
    while (*operands)
        strings_add(&plan->job.argv, *operands++);
    for (size_t i = 0; i < plan->results.wanted.count; i++)
        strings_add(&plan->job.results, plan->results.wanted.items[i]);
    plan->machine.disk -= plan->machine.disk % (4 * KIB);
    plan->job.has_workspace = !settings->no_workspace;
    if (plan->job.has_workspace &&
        !workspace_open(&plan->workspace, settings->workspace ? settings->workspace : ".", error))
        return false;
    if (!kernel_prepare(settings->kernel, &plan->machine.kernel, error))
        return false;
    if (plan->results.wanted.count == 0)
        return true;
    if (!results_open(&plan->results, settings->out_directory, error))
        return false;
    strings_add(&plan->workspace.left_out, plan->results.made_directory
                                               ? plan->results.directory
                                               : plan->results.staging.path);
    return true;
}

/* It is opened first, so that a bad path costs no run and an old result is never taken for new. */
static bool open_result(const char *path, int *fd, struct error *error)
{
    *fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666) : -1;
    return !path || *fd >= 0 || fail_errno(error, "--result: cannot write %s", path);
}

static bool write_result(int fd, const struct outcome *outcome, struct error *error)
{
    AUTO_JSON json_t *result = outcome_json(outcome);
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(result, true, &text);
    return fd < 0 || write_all(fd, buffer_bytes(&text), text.length) ||
           fail_errno(error, "cannot write the --result file");
}

static int run(const struct command *command, char **arguments)
{
    struct settings settings = {
        .plan = {.machine = {.cpus = 1, .memory = GIB, .disk = 8 * GIB},
                 .image_name = BUILT_IN_IMAGE},
        .out_directory = "bulkhead-out",
    };
    struct sandbox_plan *plan = &settings.plan;
    struct outcome outcome = {0};
    struct error error;
    AUTO_CLOSE int result_fd = -1;
    strings_add(&plan->job.env,
                "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strings_add(&plan->job.env, "HOME=/root");
    bool parsed = options_parse(command, arguments, &settings, &outcome.error);
    if (open_result(settings.result_path, &result_fd, parsed ? &outcome.error : &error) && parsed &&
        prepare(&settings, arguments, &outcome.error)) {
        sandbox_run(plan, &outcome);
    } else {
        outcome.kind = OUTCOME_ERROR;
        say("%s", outcome.error.text);
    }
    int status = write_result(result_fd, &outcome, &error)
                     ? outcome_exit_status(&outcome)
                     : command_failed(&error, EXIT_OWN_FAILURE);
    json_decref(outcome.details);
    results_free(&plan->results);
    workspace_free(&plan->workspace);
    job_free(&plan->job);
    policy_free(&plan->policy);
    return status;
}

const struct command command_run = {
    .name = "run",
    .operands = "-- COMMAND [ARG...]",
    .summary = "Run a command in a fresh microVM",
    .example = "bulkhead run --image debian --allow github.com --out report.xml -- make test",
    .options = options,
    .runs_program = true,
    .main = run,
};
