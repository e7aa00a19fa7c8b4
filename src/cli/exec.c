#include "cli/job_options.h"
#include "cli/sandbox_commands.h"
#include "supervisor/transfer.h"

struct settings {
    struct session_plan plan;
    const char *result_path;
};

#define RESULT_PATH_OFFSET offsetof(struct settings, result_path)

static const struct option_spec options[] = {JOB_OPTIONS, {0}};

/* Options may stand before NAME and after it. */
static bool parse(const struct command *command, char **arguments, struct settings *settings,
                  struct error *error)
{
    return options_parse(command, arguments, settings, error) &&
           (!arguments[0] || options_parse(command, arguments + 1, settings, error)) &&
           ((arguments[0] && arguments[1]) || operands_expect(command, arguments, 2, error));
}

static int exec(const struct command *command, char **arguments)
{
    struct settings settings = {0};
    struct outcome outcome = {0};
    struct error error;
    AUTO_ENTRY struct sandbox_entry entry = {0};
    AUTO_CLOSE int result_fd = -1;
    int control;
    bool parsed = parse(command, arguments, &settings, &outcome.error);
    if (result_open(settings.result_path, &result_fd, parsed ? &outcome.error : &error) && parsed &&
        registry_find(&entry, arguments[0], &outcome.error) &&
        (control = sandbox_connect(&entry, &outcome.error)) >= 0) {
        job_take_command(&settings.plan.job, arguments + 1);
        session_run(&settings.plan, control, &outcome);
    } else {
        outcome.kind = OUTCOME_ERROR;
        say("%s", outcome.error.text);
    }
    session_plan_free(&settings.plan);
    return result_write(result_fd, &outcome);
}

const struct command command_exec = {
    .name = "exec",
    .operands = "NAME -- COMMAND [ARG...]",
    .summary = "Run another command in a running sandbox",
    .example = "bulkhead exec -it work -- sh",
    .options = options,
    .runs_program = true,
    .main = exec,
};
