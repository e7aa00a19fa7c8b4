#include "api/timekeeper.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/lifecycle.h"
#include "base/units.h"
#include "store/saved.h"

enum {
    LOOK_INTERVAL_MS = 100,
    RETRY_MS = 5000
};

/* What is paused is kept for good, whoever paused it, and so is what the operator has started
 * again. What has only crashed is not. */
static bool is_spared(const struct sandbox *sandbox)
{
    if (!sandbox_has_deadline(sandbox) || saved_exists(sandbox->stored.directory))
        return true;
    /* A run that is just beginning still has the last one's record. */
    if (sandbox_runs(sandbox))
        return value_at(sandbox->stored.record, "result") != NULL;
    return flag_at(sandbox->entry, "is_paused") || flag_at(sandbox->entry, "auto_pause");
}

/* One that is starting has no deadline yet, and is locked unless its maker has gone. */
static bool is_due(const json_t *entry)
{
    return (uint64_t)number_at(entry, "deadline_ms") <= unix_time_ms();
}

static int expire(const void *id)
{
    AUTO_SANDBOX struct sandbox sandbox = {0};
    struct error error;
    if (!ledger_lock(id, false))
        return 0;
    bool is_open = sandbox_open(&sandbox, id, true, &error);
    if (!sandbox.entry || !is_due(sandbox.entry))
        return 0;
    /* One that cannot be read just now may be paused. */
    if (is_open ? is_spared(&sandbox) : !flag_at(sandbox.entry, "is_starting"))
        return 0;
    bool is_done =
        is_open && flag_at(sandbox.entry, "auto_pause")
            ? sandbox_pause(&sandbox, flag_at(sandbox.entry, "auto_pause_memory"), &error)
            : sandbox_kill(id, &error);
    if (!is_done && error.code != ERROR_QUARANTINED)
        say("%s has timed out, and goes on: %s", (const char *)id, error.text);
    return 0;
}

/* Call it with the lock. Saved memory may go later, with `bulkhead stop`, so it is noted. */
static bool needs_nothing(const char *id)
{
    AUTO_SANDBOX struct sandbox sandbox = {0};
    struct error ignored;
    if (!sandbox_open(&sandbox, id, false, &ignored) || !is_spared(&sandbox))
        return false;
    if (saved_exists(sandbox.stored.directory) && !flag_at(sandbox.entry, "is_paused"))
        (void)!sandbox_note_pause(&sandbox, &ignored);
    return true;
}

/* Each in a process of its own, so that a long pause makes no other late. Returns when to look
 * again. */
static uint64_t expire_all(void)
{
    AUTO_JSON json_t *entries = ledger_list(LEDGER_SANDBOXES);
    uint64_t next = unix_time_ms() + RETRY_MS;
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry) {
        struct child child;
        struct error ignored;
        const char *id = text_at(entry, "id");
        const struct spawn spawn = {.argv = (const char *[]){"an expiry", NULL},
                                    .fds = (int[]){-1, -1, STDERR_FILENO},
                                    .fd_count = 3,
                                    .run = expire,
                                    .context = id};
        if (!is_due(entry)) {
            next = MIN(next, (uint64_t)number_at(entry, "deadline_ms"));
        } else if (ledger_lock(id, false)) {
            bool is_settled = needs_nothing(id);
            ledger_unlock(id);
            if (!is_settled)
                (void)!child_spawn(&spawn, &child, &ignored);
        }
    }
    return next;
}

/* Every change of an entry is a rename, which changes the folder's time. */
int timekeeper_run(const void *unused)
{
    char path[PATH_MAX];
    struct error error;
    struct stat seen = {0}, now = {0};
    (void)unused;
    if (!ledger_path(LEDGER_SANDBOXES, NULL, NULL, path, &error)) {
        say("%s", error.text);
        return 1;
    }
    signal(SIGCHLD, SIG_IGN);
    for (uint64_t next = 0;; seen = now, usleep(LOOK_INTERVAL_MS * 1000))
        if (stat(path, &now) < 0 || memcmp(&now.st_mtim, &seen.st_mtim, sizeof now.st_mtim) != 0 ||
            unix_time_ms() >= next)
            next = expire_all();
}
