/* `stop` and `rm`. */
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/signals.h"
#include "operations/on_node.h"
#include "operations/operations.h"
#include "store/disk_activity.h"
#include "store/quarantine.h"
#include "store/saved.h"
#include "store/sockets.h"
#include "workspace/journal.h"

enum {
    /* For all else that a supervisor does as it ends, on top of its own wait for the disk. */
    WIND_DOWN_MS = 10 * 1000,
    DEATH_TIMEOUT_MS = 20 * 1000,
    SILENCE_TOLD_MS = 3 * 1000
};

static void send_signal(int supervisor, int number)
{
    syscall(SYS_pidfd_send_signal, supervisor, number, NULL, 0);
}

static bool ends_within(int supervisor, uint64_t timeout_ms)
{
    struct pollfd end = {.fd = supervisor, .events = POLLIN};
    return poll(&end, 1, (int)MIN(timeout_ms, INT_MAX)) > 0;
}

static bool await_halt(const struct sandbox_entry *entry, int supervisor)
{
    struct disk_activity activity = disk_activity_begin(entry->directory);
    if (ends_within(supervisor, SILENCE_TOLD_MS))
        return true;
    notify("waiting for %s to write out its disk", registry_name(entry->record));
    while (disk_activity_goes_on(&activity, WIND_DOWN_MS))
        if (ends_within(supervisor, WAIT_NOTICE_MS))
            return true;
    return false;
}

/* The command is asked first, then the supervisor, and then neither. */
static void end_run(const struct sandbox_entry *entry, int supervisor, uint64_t grace_ms)
{
    send_signal(supervisor, SIGCONT);
    if (grace_ms) {
        send_signal(supervisor, SIGTERM);
        if (ends_within(supervisor, grace_ms))
            return;
    }
    send_signal(supervisor, SIGNAL_END_NOW);
    if (await_halt(entry, supervisor))
        return;
    send_signal(supervisor, SIGKILL);
    ends_within(supervisor, DEATH_TIMEOUT_MS);
}

static bool stop_entry(const struct sandbox_entry *entry, uint64_t grace_ms, struct error *error)
{
    AUTO_CLOSE int supervisor = registry_open_supervisor(entry);
    if (supervisor >= 0)
        end_run(entry, supervisor, grace_ms);
    bool has_ended =
        supervisor >= 0 ? ends_within(supervisor, 0) : !registry_is_running(entry->directory);
    return has_ended ||
           fail_as(ERROR_BUSY, error, "cannot stop %s; its supervisor may be in another container",
                   text_at(entry->record, "id"));
}

/* Its processes are in its saved memory, and its disk is whole without that. */
static bool stop_paused(struct sandbox_entry *entry, struct error *error)
{
    const struct outcome killed = {.kind = OUTCOME_SIGNALLED, .code = SIGKILL};
    if (!quarantine_check(entry, error) || !registry_claim(entry, error) ||
        !saved_discard(entry->directory, error))
        return false;
    json_object_set_new(entry->record, "synced", json_true());
    registry_finish(entry, outcome_json(&killed));
    return true;
}

bool operation_stop(const char *name, uint64_t grace_ms, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (!registry_find_with_fleet(&entry, name, error))
        return false;
    if (record_is_on_node(entry.record))
        return on_node_stop(&entry, grace_ms, error);
    if (!record_is_snapshot(entry.record) && !registry_is_running(entry.directory) &&
        saved_exists(entry.directory))
        return stop_paused(&entry, error);
    if (!registry_is_running(entry.directory))
        return true;
    if (!stop_entry(&entry, grace_ms, error))
        return false;
    if (!registry_refresh(&entry, error) || !flag_at(entry.record, "writes_may_be_missing"))
        return true;
    error_set(error, WRITES_MAY_BE_MISSING, registry_name(entry.record));
    /* A quarantined guest is not let run to halt, and that is no failure. */
    if (!quarantine_is_marked(entry.directory))
        return false;
    notify("%s", error->text);
    return true;
}

/* The old files of an apply that was cut short are nowhere else. */
static bool settle_journal(const struct sandbox_entry *entry, struct journal *journal,
                           struct error *error)
{
    char workspace[PATH_MAX];
    record_workspace(entry->record, workspace);
    if (!may_exist(entry->directory, "applied") || !*workspace || !may_exist(AT_FDCWD, workspace))
        return true;
    return journal_open(journal, entry->path, workspace, error);
}

bool operation_remove(const char *name, bool force, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    AUTO_JOURNAL struct journal journal = {.lock = -1, .tree = -1};
    if (!registry_find_with_fleet(&entry, name, error))
        return false;
    if (record_is_on_node(entry.record))
        return settle_journal(&entry, &journal, error) && on_node_remove(&entry, force, error) &&
               registry_remove(&entry, error);
    if (!quarantine_check(&entry, error))
        return false;
    if (registry_is_running(entry.directory) && !force)
        return fail_as(ERROR_BUSY, error,
                       "the sandbox %s is running; stop it first, or pass --force",
                       text_at(entry.record, "id"));
    if (!stop_entry(&entry, 0, error))
        return false;
    /* One that was not kept has gone with its run, or left what nobody needs. */
    if (!registry_claim(&entry, error) && error->code != ERROR_NOT_FOUND)
        return false;
    if (!settle_journal(&entry, &journal, error) || !registry_remove(&entry, error))
        return false;
    operation_sweep_images();
    return true;
}
