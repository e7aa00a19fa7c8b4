/* `run`, `start` and `exec`: the commands that run a program in a sandbox. */
#include <stdio.h>

#include "cli/profile.h"
#include "cli/sandbox_commands.h"
#include "operations/operations.h"

static bool parse(const struct command *command, char **arguments,
                  struct specification *specification, struct error *error)
{
    if (command == &command_run)
        return options_parse_over_profiles(command, arguments, specification, NULL, error);
    if (!options_parse_around_name(command, arguments, specification, error))
        return false;
    return arguments[1] || command == &command_start ||
           operands_expect(command, arguments, 2, error);
}

static int carry_out(const struct command *command, char **operands,
                     struct specification *specification, int result_fd, struct outcome *outcome)
{
    struct session_plan *session = &specification->plan.session;
    session_plan_set_command(session, command == &command_run ? operands : operands + 1);
    if (command == &command_run)
        return operation_run(specification, result_fd, outcome);
    if (command == &command_start)
        return operation_start(operands[0], specification, result_fd, outcome);
    operation_exec(operands[0], session, outcome);
    return result_write(result_fd, outcome);
}

static int run_program(const struct command *command, char **arguments)
{
    struct specification specification = {0};
    struct outcome outcome = {0};
    struct error error, later;
    AUTO_CLOSE int result_fd = -1;
    int status;
    /* Wrong usage has a result too. */
    bool parsed = parse(command, arguments, &specification, &error);
    if (result_open(specification.result_path, &result_fd, parsed ? &error : &later) && parsed) {
        status = carry_out(command, arguments, &specification, result_fd, &outcome);
    } else {
        outcome_refuse(&outcome, &error);
        status = result_write(result_fd, &outcome);
    }
    if (outcome.kind == OUTCOME_DETACHED)
        puts(outcome.sandbox);
    specification_free(&specification);
    return status;
}

const struct command command_run = {
    .name = "run",
    .operands = "-- COMMAND [ARG...]",
    .summary = "Run a command in a fresh microVM",
    .example = "bulkhead run --image debian:13 --allow github.com --out report.xml -- make test",
    .run_options = FOR_RUN,
    .options = profile_options,
    .runs_program = true,
    .main = run_program,
};

const struct command command_start = {
    .name = "start",
    .operands = "NAME [-- COMMAND [ARG...]]",
    .summary = "Run a kept sandbox again, detached; options hold for this run only",
    .example = "bulkhead start work && bulkhead exec -it work -- sh",
    .run_options = FOR_START,
    .runs_program = true,
    .main = run_program,
};

const struct command command_exec = {
    .name = "exec",
    .operands = "NAME -- COMMAND [ARG...]",
    .summary = "Run another command in a running sandbox",
    .example = "bulkhead exec -it work -- sh",
    .run_options = FOR_EXEC,
    .runs_program = true,
    .main = run_program,
};
