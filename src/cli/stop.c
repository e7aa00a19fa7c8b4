/* `stop` and `rm`. */
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/sandbox_commands.h"
#include "supervisor/quarantine.h"
#include "supervisor/signals.h"
#include "workspace/journal.h"

enum {
    DEFAULT_GRACE_MS = 10 * 1000,
    HALT_GRACE_MS = 20 * 1000
};

struct settings {
    uint64_t grace_ms;
    bool force;
};

static bool ends_after(int supervisor, int number, uint64_t patience_ms)
{
    return syscall(SYS_pidfd_send_signal, supervisor, number, NULL, 0) < 0 ||
           poll(&(struct pollfd){.fd = supervisor, .events = POLLIN}, 1,
                (int)MIN(patience_ms, INT_MAX)) > 0;
}

/* The command is asked first, then the supervisor, and then neither. */
static bool stop_sandbox(struct sandbox_entry *entry, const struct settings *settings,
                         struct error *error)
{
    AUTO_CLOSE int supervisor = registry_open_supervisor(entry);
    if (supervisor >= 0 &&
        !(settings->grace_ms && ends_after(supervisor, SIGTERM, settings->grace_ms)) &&
        !ends_after(supervisor, SIGNAL_END_NOW, HALT_GRACE_MS))
        ends_after(supervisor, SIGKILL, HALT_GRACE_MS);
    return !registry_is_running(entry->directory) ||
           fail(error, "cannot stop %s; its supervisor may be in another container",
                text_at(entry->record, "id"));
}

static bool remove_sandbox(struct sandbox_entry *entry, const struct settings *settings,
                           struct error *error)
{
    const char *workspace = text_at(entry->record, "workspace");
    AUTO_JOURNAL struct journal journal = {.lock = -1, .tree = -1};
    if (!quarantine_check(entry, error))
        return false;
    if (registry_is_running(entry->directory) && !settings->force)
        return fail(error, "the sandbox %s is running; stop it first, or pass --force",
                    text_at(entry->record, "id"));
    /* The old files of an apply that was cut short are nowhere else. */
    return stop_sandbox(entry, settings, error) &&
           (faccessat(entry->directory, "applied", F_OK, 0) < 0 || !path_exists(workspace) ||
            journal_open(&journal, entry->path, workspace, error)) &&
           registry_remove(entry, error);
}

static int for_each(const struct command *command, char **operands, struct settings settings,
                    bool (*act)(struct sandbox_entry *, const struct settings *, struct error *))
{
    struct error error;
    int status = 0;
    if (!options_parse(command, operands, &settings, &error) ||
        (!operands[0] && !operands_expect(command, operands, 1, &error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    for (; *operands; operands++) {
        AUTO_ENTRY struct sandbox_entry entry = {0};
        if (!registry_find(&entry, *operands, &error) || !act(&entry, &settings, &error))
            status = command_failed(&error, EXIT_OWN_FAILURE);
    }
    return status;
}

static int stop(const struct command *command, char **operands)
{
    return for_each(command, operands, (struct settings){.grace_ms = DEFAULT_GRACE_MS},
                    stop_sandbox);
}

static int rm(const struct command *command, char **operands)
{
    return for_each(command, operands, (struct settings){0}, remove_sandbox);
}

const struct command command_stop = {
    .name = "stop",
    .operands = "NAME...",
    .summary = "End a sandbox; one with a name keeps its files",
    .example = "bulkhead stop work",
    .options =
        (const struct option_spec[]){{"time", 0, "DURATION", set_duration,
                                      offsetof(struct settings, grace_ms),
                                      "how long the command has after SIGTERM (default: 10s)"},
                                     {0}},
    .main = stop,
};

const struct command command_rm = {
    .name = "rm",
    .operands = "NAME...",
    .summary = "Remove a sandbox with its files and output; its events stay",
    .example = "bulkhead rm work",
    .options =
        (const struct option_spec[]){{"force", 'f', NULL, set_flag,
                                      offsetof(struct settings, force), "end it first if it runs"},
                                     {0}},
    .main = rm,
};
