/* `snapshot create` and `ls`. A snapshot is stored as a sandbox that never runs, so quarantine,
 * evidence, `cp`, `diff` and `rm` work on it as they are. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/sparse_file.h"
#include "base/units.h"
#include "events/log.h"
#include "operations/operations.h"
#include "operations/option_values.h"
#include "operations/state_copy.h"
#include "store/disk_chain.h"
#include "store/inheritance.h"
#include "store/quarantine.h"
#include "store/saved.h"
#include "workspace/journal.h"

static bool check_source(const struct sandbox_entry *source, const struct disk_chain *chain,
                         struct error *error)
{
    size_t index;
    const json_t *volume;
    const char *name = registry_name(source->record);
    json_array_foreach (value_at(source->record, "volumes"), index, volume)
        if (!flag_at(volume, "read_only"))
            return fail_as(ERROR_INVALID, error,
                           "%s writes to the volume '%s', which its clones could not share; use a "
                           "sandbox that has it as :ro",
                           name, text_at(volume, "name"));
    if (!flag_at(source->record, "kept"))
        return fail_as(ERROR_BUSY, error, "%s has not got as far as its command", name);
    return chain->count < DISK_CHAIN_MAX ||
           fail_as(ERROR_INVALID, error,
                   "%s is a clone in the %dth generation, which is the last; take the snapshot of "
                   "an earlier one",
                   name, DISK_CHAIN_MAX);
}

static json_t *describe(const struct sandbox_entry *source, const char *name)
{
    static const char *const shared[] = {"labels", "image",   "image_digest", "kernel",
                                         "accel",  "volumes", "kernel_path"};
    AUTO_JSON json_t *record = json_deep_copy(source->record);
    if (!registry_is_running(source->directory))
        record_begin_run(record);
    json_t *fields = inherited_fields(record);
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        json_object_set(fields, shared[i], value_at(record, shared[i]));
    json_object_update_new(fields,
                           json_pack("{ss ss s{ss ss}}", "kind", "snapshot", "name", name, "source",
                                     "id", text_at(record, "id"), "name", text_at(record, "name")));
    return fields;
}

static bool enrol(struct sandbox_entry *snapshot, json_t *description, struct error *error)
{
    AUTO_JSON json_t *record = description;
    struct event_log log = {.fd = -1};
    bool is_logged = event_log_open(&log, error) &&
                     ((event_log_write(&log, "start", json_copy(record)) &&
                       event_log_write(&log, "end", json_pack("{ss}", "outcome", "saved"))) ||
                      fail(error, "%s", log.failure.text));
    json_object_update_new(record,
                           json_pack("{ss ss sb sb si}", "id", log.id, "created", format_now().text,
                                     "kept", false, "synced", true, "runs", 1));
    event_log_close(&log);
    return is_logged && registry_create(snapshot, json_incref(record), error);
}

/* A copy, since the source's QEMU can write the original. */
static bool copy_disk(int disk, const struct sandbox_entry *snapshot, struct error *error)
{
    return sparse_store(disk, snapshot->directory, DISK_FILE, false) ||
           fail_errno(error, "cannot copy the sandbox's disk");
}

static bool take_from_running(const struct sandbox_entry *source, int disk,
                              const struct sandbox_entry *snapshot, struct error *error)
{
    AUTO_STATE_COPY struct state_copy state = {0};
    const char *name = text_at(snapshot->record, "name");
    return state_copy_begin(&state, source, snapshot->directory, error) &&
           state_copy_order(&state, json_pack("{ss}", "order", "continue"), false, error) &&
           copy_disk(disk, snapshot, error) &&
           state_copy_order(&state, json_pack("{ss ss}", "order", "done", "snapshot", name), true,
                            error) &&
           saved_seal(state.saving, state.facts, error) && saved_commit(snapshot->directory, error);
}

/* With the disk's lock, no run begins. */
static bool take_from_resting(const struct sandbox_entry *source, int disk,
                              const struct sandbox_entry *snapshot, struct error *error)
{
    if (!lock_file(disk, LOCK_SH, "the sandbox's last run to end", error) ||
        !copy_disk(disk, snapshot, error))
        return false;
    if (saved_exists(source->directory))
        return inherit_saved(source->directory, snapshot->directory, error);
    notify("%s is not running, so the snapshot has only its disk, and clones will boot",
           registry_name(source->record));
    return true;
}

/* With the journal's lock, no `apply` or `sync` is half done. */
static bool take_description(const struct sandbox_entry *source,
                             const struct sandbox_entry *snapshot, struct journal *journal,
                             struct error *error)
{
    __attribute__((cleanup(specification_free))) struct specification specification = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    char path[PATH_MAX];
    record_workspace(source->record, path);
    if (*path && path_exists(path) && !journal_open(journal, source->path, path, error))
        return false;
    if (!specification_read(&specification, source, error))
        return false;
    specification_format(&specification, &bytes);
    return inherit_workspace(source->directory, snapshot->directory, true, error) &&
           inherit_narrowing(source->directory, snapshot->directory, error) &&
           path_join(path, snapshot->path, SPECIFICATION_FILE, error) &&
           replace_file_durably(path, buffer_bytes(&bytes), bytes.length, 0600, error);
}

static bool fill(struct sandbox_entry *snapshot, const struct sandbox_entry *source,
                 const struct disk_chain *chain, struct error *error)
{
    AUTO_JOURNAL struct journal journal = {.lock = -1, .tree = -1};
    AUTO_CLOSE int disk = openat(source->directory, DISK_FILE, O_RDONLY | O_CLOEXEC);
    if (disk < 0)
        return fail_errno(error, "cannot open the disk in %s", source->path);
    if (!take_description(source, snapshot, &journal, error) ||
        !disk_chain_link(chain, snapshot->directory, error))
        return false;
    bool runs = registry_is_running(source->directory);
    if (!(runs ? take_from_running : take_from_resting)(source, disk, snapshot, error))
        return false;
    AUTO_CLOSE int copy = openat(snapshot->directory, DISK_FILE, O_RDONLY | O_CLOEXEC);
    if (fsync(copy) < 0)
        return fail_errno(error, "cannot write the snapshot's disk");
    return quarantine_check(source, error) && registry_keep(snapshot, error);
}

bool operation_create_snapshot(const char *sandbox, const char *name, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry source = {0}, snapshot = {0};
    AUTO_DISK_CHAIN struct disk_chain chain = {0};
    struct error ignored;
    if (!set_name(&name, name, error))
        return fail_within(error, "the snapshot's name");
    if (!registry_find(&source, sandbox, error) || !state_copy_check(&source, error) ||
        !disk_chain_open(&chain, source.directory, error) || !check_source(&source, &chain, error))
        return false;
    if (enrol(&snapshot, describe(&source, name), error) && fill(&snapshot, &source, &chain, error))
        return true;
    if (snapshot.record && snapshot.directory >= 0)
        (void)!registry_remove(&snapshot, &ignored);
    return false;
}

bool operation_find_snapshot(struct sandbox_entry *snapshot, const char *name, struct error *error)
{
    if (!registry_find(snapshot, name, error) && error->code != ERROR_NOT_FOUND)
        return false;
    return (record_is_snapshot(snapshot->record) && flag_at(snapshot->record, "kept")) ||
           fail_as(ERROR_NOT_FOUND, error,
                   "there is no snapshot '%s'; `bulkhead snapshot ls` lists them", name);
}

json_t *operation_list_snapshots(struct error *error)
{
    size_t index;
    const json_t *record;
    AUTO_JSON json_t *records = registry_list(error);
    json_t *list = records ? json_array() : NULL;
    json_array_foreach (records, index, record) {
        AUTO_ENTRY struct sandbox_entry entry = {0};
        struct error ignored;
        if (!record_is_snapshot(record) ||
            !operation_find_snapshot(&entry, text_at(record, "id"), &ignored))
            continue;
        json_t *row = room_taken(entry.directory);
        json_object_update_new(
            row, json_pack("{ss ss ss sO? sb sb}", "id", text_at(record, "id"), "name",
                           text_at(record, "name"), "created", text_at(record, "created"), "source",
                           value_at(record, "source"), "has_memory", saved_exists(entry.directory),
                           "quarantined", quarantine_is_marked(entry.directory)));
        json_array_append_new(list, row);
    }
    return list;
}
