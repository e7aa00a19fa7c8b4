/* The command lines of `fleet`. The work is done by bulkhead-fleet, which links libcurl. */
#include <unistd.h>

#include "base/units.h"
#include "cli/fleet_helper.h"
#include "cli/recovery_commands.h"
#include "fleet/request.h"

enum {
    DEFAULT_TIMEOUT_MS = 20 * 1000,
    DEFAULT_EXPORT_WAIT_MS = 10 * 60 * 1000,
    DEFAULT_AUDIT_INTERVAL_MS = 60 * 60 * 1000
};

struct settings {
    struct specification specification;
    const char *job, *audits, *reason, *directory;
    uint64_t wait_ms, timeout_ms, every_ms;
    bool detach, quiet, as_json, memory;
};

static void settings_free(struct settings *settings)
{
    specification_free(&settings->specification);
}

static bool put_input(json_t *request, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    if (!read_to_end(STDIN_FILENO, REQUEST_MAX, &input))
        return fail_errno(error, "-i: cannot read standard input, of which Nomad carries %s",
                          format_size(REQUEST_MAX).text);
    return (strlen(buffer_text(&input)) == input.length &&
            put_word(request, "input", buffer_text(&input), error)) ||
           fail(error, "-i: standard input is not UTF-8 text, and Nomad carries only that");
}

/* Its task listens, and the user's machine speaks to that directly. */
static bool is_live(const struct settings *settings)
{
    const struct specification *specification = &settings->specification;
    return specification->workspace || specification->no_workspace || specification->plan.name;
}

static bool check_run(const struct settings *settings, char **command, struct error *error)
{
    const struct specification *specification = &settings->specification;
    const struct session_plan *session = &specification->plan.session;
    bool is_detached_live = settings->detach && is_live(settings);
    if (!*command && !is_detached_live)
        return fail(error, "no command to run; for example: bulkhead fleet run -- uname -a");
    if (specification->workspace && specification->no_workspace)
        return fail(error, "--workspace and --no-workspace contradict each other; give one");
    if (!specification->workspace &&
        (session->workspace.include_ignored || session->workspace.trusted_git))
        return fail(error, "--include-ignored and --git-dir need --workspace DIR");
    if (specification->plan.access.setup_policy.count && !specification->setup.count)
        return fail(error, "--setup-allow needs --setup 'SHELL'");
    if (is_detached_live && !specification->plan.name)
        return fail(error, "-d needs a --name here, by which `logs` and `diff` find the sandbox");
    if (is_detached_live &&
        (session->job.has_stdin || session->results.wanted.count || specification->result_path))
        return fail(error, "-d takes no -i, --out or --result here; use `exec` and `cp` later");
    return !settings->detach || !specification->result_path ||
           fail(error, "-d leaves no result; pass --result to `bulkhead fleet result`");
}

static bool put_live_settings(json_t *all, const struct specification *specification,
                              struct error *error)
{
    const struct session_plan *session = &specification->plan.session;
    json_object_update_new(all, json_pack("{sb sb}", "has_stdin", session->job.has_stdin,
                                          "include_ignored", session->workspace.include_ignored));
    return put_word(all, "workspace", specification->workspace, error) &&
           put_word(all, "git_directory", session->workspace.trusted_git, error) &&
           put_word(all, "name", specification->plan.name, error);
}

static bool put_request(json_t *all, struct settings *settings, char **command, struct error *error)
{
    struct specification *specification = &settings->specification;
    json_t *request = json_object();
    json_object_set_new(all, "request", request);
    if (!check_run(settings, command, error))
        return false;
    session_plan_set_command(&specification->plan.session, command);
    if (!request_write(request, specification, error))
        return false;
    if (is_live(settings))
        return put_live_settings(all, specification, error);
    return !specification->plan.session.job.has_stdin || put_input(request, error);
}

static bool put_operands(json_t *all, const struct command *command, struct settings *settings,
                         char **operands, struct error *error)
{
    if (command == &command_fleet_run)
        return put_request(all, settings, operands, error);
    if (command == &command_fleet_agent)
        return put_words(all, "rest", operands, error);
    if (command == &command_fleet_task && *operands)
        return put_word(all, "request", *operands, error) &&
               put_words(all, "rest", operands + 1, error);
    return operands_expect(command, operands, command != &command_fleet_status, error) &&
           put_word(all, command == &command_fleet_result ? "job" : "node", *operands, error);
}

static bool put_settings(json_t *all, const struct settings *settings, struct error *error)
{
    const struct specification *specification = &settings->specification;
    char program[PATH_MAX];
    json_object_update_new(
        all, json_pack("{sI sI sI sb sb sb sb}", "wait_ms", (json_int_t)settings->wait_ms,
                       "patience_ms", (json_int_t)settings->timeout_ms, "every_ms",
                       (json_int_t)settings->every_ms, "detach", settings->detach, "quiet",
                       settings->quiet, "json", settings->as_json, "memory", settings->memory));
    return put_word(all, "program", realpath("/proc/self/exe", program), error) &&
           put_word(all, "job", settings->job, error) &&
           put_words(all, "out", specification->plan.session.results.wanted.items, error) &&
           put_word(all, "out_directory", specification->out_directory, error) &&
           put_word(all, "result", specification->result_path, error) &&
           put_word(all, "audits", settings->audits, error) &&
           put_word(all, "reason", settings->reason, error) &&
           put_word(all, "directory", settings->directory, error);
}

static int fleet(const struct command *command, char **operands)
{
    __attribute__((cleanup(settings_free))) struct settings settings = {
        .job = DEFAULT_FLEET_JOB,
        .specification.out_directory = DEFAULT_OUT_DIRECTORY,
        .directory = ".",
        .wait_ms = command == &command_fleet_isolate ? DEFAULT_EXPORT_WAIT_MS : 0,
        .timeout_ms = DEFAULT_TIMEOUT_MS,
        .every_ms = DEFAULT_AUDIT_INTERVAL_MS};
    struct error error;
    AUTO_JSON json_t *all = json_object();
    if (options_parse(command, operands, &settings, &error) &&
        put_settings(all, &settings, &error) &&
        put_operands(all, command, &settings, operands, &error))
        become_fleet_helper(is_live(&settings) ? "run-live" : strchr(command->name, ' ') + 1, all,
                            &error);
    return command_failed(&error, EXIT_OWN_FAILURE);
}

#define AT(member) offsetof(struct settings, member)
/* clang-format off */
#define WAIT_OPTIONS \
    {"wait", 0, "DURATION", set_duration, AT(wait_ms), "give up waiting; the job goes on"}, \
    {"quiet", 'q', NULL, set_flag, AT(quiet), "say nothing of waiting or moving"}
#define JSON_OPTION {"json", 0, NULL, set_flag, AT(as_json), "print JSON"}
#define TIMEOUT_OPTION {"patience", 0, "DURATION", set_duration, AT(timeout_ms), \
    "how long the node has for each answer (default: 20s)"}
#define DIRECTORY_OPTION {"directory", 0, "DIR", set_text, AT(directory), \
    "where to leave the files that Nomad serves"}
/* clang-format on */

const struct command command_fleet_run = {
    .name = "fleet run",
    .operands = "-- COMMAND [ARG...]",
    .summary = "Run a command in a sandbox on a Nomad node that has the fixes",
    .example = "bulkhead fleet run --workspace . --image gcc --out report.xml -- make test",
    .run_options = FOR_FLEET,
    .options =
        (const struct option_spec[]){
            {"workspace", 0, "DIR", set_text, AT(specification.workspace),
             "copied to /workspace; output is then live"},
            {"job", 0, "NAME", set_text, AT(job), "Nomad's job (default: bulkhead-sandbox)"},
            {"detach", 'd', NULL, set_flag, AT(detach), "print the ID and return"},
            WAIT_OPTIONS,
            {0}},
    .runs_program = true,
    .main = fleet,
};

const struct command command_fleet_result = {
    .name = "fleet result",
    .operands = "JOB",
    .summary = "Wait for a job of `fleet run -d`, and deliver its output and status",
    .example = "bulkhead fleet result --out report.xml \"$job\"",
    .run_options = FOR_FLEET_RESULT,
    .options = (const struct option_spec[]){WAIT_OPTIONS, {0}},
    .main = fleet,
};

const struct command command_fleet_status = {
    .name = "fleet status",
    .operands = "",
    .summary = "Show each Nomad node's verdict, and whether it takes jobs",
    .example =
        "bulkhead fleet status --audits audits/ && bulkhead report audits/ --html fleet.html",
    .options = (const struct option_spec[]){{"audits", 0, "DIR", set_text, AT(audits),
                                             "save each node's audit there, for `report`"},
                                            JSON_OPTION,
                                            {0}},
    .main = fleet,
};

const struct command command_fleet_isolate = {
    .name = "fleet isolate",
    .operands = "NODE",
    .summary = "Quarantine a node, save its evidence, and move its work elsewhere",
    .example = "bulkhead fleet isolate kvm-7 --reason 'unknown process' --memory",
    .options =
        (const struct option_spec[]){
            {"reason", 0, "TEXT", set_text, AT(reason), "for the node's record"},
            {"memory", 0, NULL, set_flag, AT(memory), "save the guests' memory too"},
            {"wait", 0, "DURATION", set_duration, AT(wait_ms),
             "how long the evidence may hold up the work (default: 10m)"},
            TIMEOUT_OPTION,
            JSON_OPTION,
            {0}},
    .main = fleet,
};

const struct command command_fleet_restore = {
    .name = "fleet restore",
    .operands = "NODE",
    .summary = "Release an isolated node, audit it, and let it take jobs again",
    .example = "bulkhead fleet restore kvm-7",
    .options = (const struct option_spec[]){TIMEOUT_OPTION, JSON_OPTION, {0}},
    .main = fleet,
};

const struct command command_fleet_agent = {
    .name = "fleet agent",
    .operands = "[-- AUDIT-OPTION...]",
    .summary = "On a node, for agent.nomad.hcl: audit it, and carry out orders",
    .example = "bulkhead fleet agent --every 1h -- --inventory hosts.csv",
    .options = (const struct option_spec[]){{"every", 0, "DURATION", set_duration, AT(every_ms),
                                             "the time between two audits (default: 1h)"},
                                            DIRECTORY_OPTION,
                                            {0}},
    .main = fleet,
};

const struct command command_fleet_task = {
    .name = "fleet task",
    .operands = "REQUEST.json [-- RUN-OPTION...]",
    .summary = "On a node, for sandbox.nomad.hcl: run one request",
    .example = "bulkhead fleet task request.json -- --memory 2G",
    .options = (const struct option_spec[]){DIRECTORY_OPTION, {0}},
    .main = fleet,
};
