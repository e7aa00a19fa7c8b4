/* `start`: another run of a kept sandbox, on its own disk. */
#include <fcntl.h>

#include "base/lock.h"
#include "operations/launch.h"
#include "operations/on_node.h"
#include "operations/operations.h"
#include "operations/run_options.h"
#include "store/quarantine.h"
#include "store/sockets.h"

static bool check_sandbox(const struct sandbox_entry *entry, struct error *error)
{
    const json_t *record = entry->record;
    if (!quarantine_check(entry, error))
        return false;
    if (text_equal(text_at(record, "state"), "unreadable"))
        return fail_as(ERROR_DAMAGED, error, "%s is from a newer Bulkhead; upgrade this one",
                       registry_name(record));
    if (record_is_snapshot(record))
        return fail_as(ERROR_INVALID, error,
                       "%s is a snapshot; `bulkhead run --from %s` starts a clone of it",
                       registry_name(record), registry_name(record));
    if (!*text_at(record, "name") || text_equal(text_at(record, "kind"), "gate"))
        return fail_as(ERROR_INVALID, error,
                       "%s cannot start again; only a sandbox with a --name keeps its disk",
                       registry_name(record));
    return true;
}

/* Sets `*is_running`, or else holds the lock. One that is just ending is waited for. */
static bool claim(struct sandbox_entry *entry, bool *is_running, struct error *error)
{
    struct wait wait = {.what = "the sandbox to finish starting or ending"};
    while (!registry_claim(entry, error)) {
        if (error->code != ERROR_BUSY)
            return false;
        AUTO_CLOSE int jobs = registry_connect(entry, SOCKET_JOBS);
        *is_running = jobs >= 0;
        if (*is_running)
            return true;
        if (!wait_some_more(&wait, error))
            return false;
    }
    /* One that ended in quarantine before it had its files is there only as evidence. */
    return flag_at(entry->record, "kept") ||
           fail_as(ERROR_INVALID, error, "%s never got as far as a command; run it anew",
                   registry_name(entry->record));
}

static bool restore(struct specification *specification, struct sandbox_entry *entry,
                    struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    if (!specification->is_whole && !launch_read_stored(specification, entry, error))
        return fail_within(error, "cannot start %s", registry_name(entry->record));
    plan->name = specification_keep_text(specification, text_at(entry->record, "name"));
    plan->kept = entry;
    specification->detach = true;
    return true;
}

static bool store(const struct specification *specification, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    char path[PATH_MAX];
    specification_format(specification, &bytes);
    return path_join(path, specification->plan.kept->path, SPECIFICATION_FILE, error) &&
           replace_file_durably(path, buffer_bytes(&bytes), bytes.length, 0600, error);
}

static bool prepare(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    if (!launch_open_stored_image(specification, error) ||
        !launch_complete_job(specification, error) ||
        (specification->is_whole && !store(specification, error)))
        return false;
    if (flag_at(plan->kept->record, "writes_may_be_missing"))
        say(WRITES_MAY_BE_MISSING, plan->name);
    return true;
}

/* Of two starts at once, both get what they asked for, unless that was a command. */
static int join_run(const struct sandbox_entry *entry, const struct job *job, int result_fd,
                    struct outcome *outcome)
{
    struct error error;
    const char *name = registry_name(entry->record);
    if (job->argv.count > 0) {
        error_set(&error, "%s is running already; `bulkhead exec -d %s` runs a command in it", name,
                  name);
        error.code = ERROR_BUSY;
        return launch_refuse(&error, result_fd, outcome);
    }
    notify("%s is running already", name);
    outcome->kind = OUTCOME_DETACHED;
    text_format(outcome->sandbox, sizeof outcome->sandbox, "%s", text_at(entry->record, "id"));
    return 0;
}

static int start_on_node(const struct sandbox_entry *entry,
                         const struct specification *specification, int result_fd,
                         struct outcome *outcome)
{
    struct error error;
    const char *given = run_option_first_given(specification, FOR_START, 0);
    if (given)
        error_set(&error, "--%s: a sandbox on a node starts again as it was made", given);
    if (given || !on_node_start(entry, &specification->plan.session.job.argv, &error))
        return launch_refuse(&error, result_fd, outcome);
    outcome->kind = OUTCOME_DETACHED;
    text_format(outcome->sandbox, sizeof outcome->sandbox, "%s", text_at(entry->record, "id"));
    return 0;
}

int operation_start(const char *name, struct specification *specification, int result_fd,
                    struct outcome *outcome)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct error error;
    bool is_running = false;
    if (!registry_find_with_fleet(&entry, name, &error))
        return launch_refuse(&error, result_fd, outcome);
    if (record_is_on_node(entry.record))
        return start_on_node(&entry, specification, result_fd, outcome);
    if (!check_sandbox(&entry, &error) || !claim(&entry, &is_running, &error))
        return launch_refuse(&error, result_fd, outcome);
    if (is_running)
        return join_run(&entry, &specification->plan.session.job, result_fd, outcome);
    int status = restore(specification, &entry, &error) && launch_check(specification, &error)
                     ? launch_supervisor(specification, prepare, result_fd, outcome)
                     : launch_refuse(&error, result_fd, outcome);
    specification->plan.kept = NULL;
    return status;
}
