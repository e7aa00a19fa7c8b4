/* `agent`: into the sandbox, the user's edits after them, the command, and what came of it. */
#include "operations/agent.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/signals.h"
#include "cli/profile.h"
#include "cli/sandbox_commands.h"
#include "operations/operations.h"
#include "operations/sync.h"

enum {
    FILES_TOLD_MAX = 20,
    HANGUP_GRACE_MS = 5000,
    EXIT_SIGNAL_BASE = 128
};

static void tell_of_conflicts(const struct agent *agent, const struct strings *conflicts)
{
    for (size_t i = 0; i < MIN(conflicts->count, FILES_TOLD_MAX); i++)
        say("both sides changed %s, so the sandbox has kept its own", conflicts->items[i]);
    if (conflicts->count > 0)
        say("%zu such file(s); while it runs, `bulkhead sync --force %s PATH` sends yours",
            conflicts->count, agent->name);
}

/* A failure is no reason to keep the user from their work. Returns false if they interrupted it. */
static bool sync_edits(const struct agent *agent, struct strings *conflicts,
                       struct outcome *outcome)
{
    const struct review_request request = {.sandbox = agent->name};
    struct sync sync;
    int status = operation_sync(&request, SYNC_CAREFUL, &sync);
    bool was_interrupted = sync.review.outcome.kind == OUTCOME_SIGNALLED;
    if (was_interrupted)
        *outcome = sync.review.outcome;
    else if (status != 0)
        say("your latest edits are not in the sandbox; `bulkhead sync %s` tries again",
            agent->name);
    else if (sync.plan.arriving.count + sync.plan.leaving.count > 0)
        notify("synced your edits to %zu path(s)",
               sync.plan.arriving.count + sync.plan.leaving.count);
    write_strings(&sync.plan.conflicts, conflicts);
    sync_close(&sync);
    return !was_interrupted;
}

/* If we are killed, it still puts the terminal back to normal. */
static _Noreturn void be_the_command(struct agent *agent, pid_t parent, int result_fd)
{
    struct outcome outcome = {0};
    if (prctl(PR_SET_PDEATHSIG, SIGNAL_END_NOW) < 0 || getppid() != parent)
        _exit(EXIT_OWN_FAILURE);
    lifeline_close(&agent->lifeline);
    operation_exec(agent->name, &agent->command, &outcome);
    _exit(result_write(result_fd, &outcome));
}

/* The keyboard's signals reach the child by themselves. A command that ignores a hangup would hold
 * the sandbox and its key for ever. Returns whether there was one. */
static bool pass_signals_on(const struct child *child, int signals)
{
    AUTO_CLOSE int ended = child_exit_fd(child);
    struct pollfd either[] = {{ended, POLLIN, 0}, {signals, POLLIN, 0}};
    bool has_hung_up = false, from_keyboard;
    while (ended >= 0 && !either[0].revents) {
        if (poll(either, COUNT_OF(either), has_hung_up ? HANGUP_GRACE_MS : -1) == 0)
            kill(child->pid, SIGNAL_END_NOW);
        for (int number; (number = signals_next(signals, &from_keyboard));) {
            has_hung_up |= number == SIGHUP;
            if (!from_keyboard)
                kill(child->pid, number);
        }
    }
    return has_hung_up;
}

/* In a child, whose thread that reads the terminal ends with it. */
static int run_command(struct agent *agent, int result_fd, bool *has_hung_up)
{
    struct error error;
    sigset_t mask;
    pid_t parent = getpid();
    sigprocmask(SIG_SETMASK, NULL, &mask);
    AUTO_CLOSE int signals = signals_open(false, &error);
    struct child child = {.pid = signals >= 0 ? fork() : -1};
    if (child.pid == 0) {
        sigprocmask(SIG_SETMASK, &mask, NULL);
        be_the_command(agent, parent, result_fd);
    }
    if (child.pid < 0) {
        error_set_errno(&error, "cannot start a process");
        return command_failed(&error, EXIT_OWN_FAILURE);
    }
    *has_hung_up = pass_signals_on(&child, signals);
    child_wait(&child);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return WIFEXITED(child.status) ? WEXITSTATUS(child.status)
                                   : EXIT_SIGNAL_BASE + WTERMSIG(child.status);
}

static void tell_of_change(const json_t *change)
{
    const json_t *flags = value_at(change, "flags");
    struct error line;
    error_set(&line, "  %-8s  %s", text_at(change, "change"), text_at(change, "path"));
    for (size_t i = 0; i < json_array_size(flags); i++)
        error_set(&line, "%s  [%s]", line.text, text_in(flags, i));
    notify("%s", line.text);
}

/* The operation itself tells of commits, and how to fetch them. */
static void tell_of_changes(const char *name)
{
    struct review review;
    if (operation_diff(&(struct review_request){.sandbox = name}, &review) == 0) {
        AUTO_JSON json_t *changes = changes_json(&review.report);
        size_t count = json_array_size(changes);
        notify(count ? "%zu file(s) changed in %s:" : "%zu files changed in %s", count, name);
        for (size_t i = 0; i < MIN(count, FILES_TOLD_MAX); i++)
            tell_of_change(json_array_get(changes, i));
        if (count > FILES_TOLD_MAX)
            notify("  and %zu more", count - FILES_TOLD_MAX);
        if (count > 0) {
            notify("to review them: bulkhead diff %s", name);
            notify("to take them:   bulkhead apply %s", name);
        }
    }
    review_close(&review);
}

static void tell_of_state(const struct agent *agent, const struct strings *conflicts)
{
    tell_of_conflicts(agent, conflicts);
    if (agent->is_outdated)
        notify("%s keeps the image, user and disk that it was made with, and your work. For "
               "today's, take that work and `bulkhead rm %s`, or make a second sandbox with --name",
               agent->name, agent->name);
}

static int work(struct agent *agent, char *const *arguments, int result_fd)
{
    AUTO_STRINGS struct strings conflicts = {0};
    struct outcome outcome = {0};
    bool has_hung_up = false;
    if (!agent_enter(agent, arguments, &outcome) ||
        (agent->workspace[0] && !agent->is_new && !sync_edits(agent, &conflicts, &outcome)))
        return result_write(result_fd, &outcome);
    tell_of_state(agent, &conflicts);
    int status = run_command(agent, result_fd, &has_hung_up);
    if (has_hung_up)
        return status;
    /* The command may have wiped it off the screen. */
    if (agent->command.job.has_terminal)
        tell_of_state(agent, &conflicts);
    if (agent->workspace[0] && notices_are_shown())
        tell_of_changes(agent->name);
    return status;
}

static int run_agent(const struct command *command, char **arguments)
{
    AUTO_PROFILE struct profile profile = {0};
    struct specification specification = {0};
    struct agent agent = {.specification = &specification, .profile = &profile};
    struct outcome outcome = {0};
    struct error error, later;
    AUTO_CLOSE int result_fd = -1;
    int status;
    bool parsed = options_parse_over_profiles(command, arguments, &specification, &profile, &error);
    if (result_open(specification.result_path, &result_fd, parsed ? &error : &later) && parsed) {
        status = work(&agent, arguments + 1, result_fd);
        agent_leave(&agent);
    } else {
        outcome_refuse(&outcome, &error);
        status = result_write(result_fd, &outcome);
    }
    specification_free(&specification);
    return status;
}

const struct command command_agent = {
    .name = "agent",
    .operands = "claude|codex|gemini|PROFILE [-- ARG...]",
    .summary = "Run a coding agent in this directory's own sandbox, with its key outside",
    .example = "bulkhead agent codex --allow @pypi -- resume --last",
    .run_options = FOR_RUN,
    .options = profile_options,
    .runs_program = true,
    .main = run_agent,
};
