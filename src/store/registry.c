#include "store/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/home.h"
#include "base/lock.h"
#include "store/disk_chain.h"
#include "store/quarantine.h"
#include "store/saved.h"
#include "store/sockets.h"

/* A directory gets this before its name, so that half of one is never taken for a sandbox. */
#define REMOVED_PREFIX ".removed-"

enum {
    ID_PREFIX_MIN = 4
};

struct registry {
    char path[PATH_MAX];
    int directory;
    struct strings ids;
    bool is_locked; /* so that nobody is in the middle of making an entry */
};

static void registry_free(struct registry *registry)
{
    close_fd(&registry->directory);
    strings_free(&registry->ids);
}
#define AUTO_REGISTRY __attribute__((cleanup(registry_free)))

static bool open_registry(struct registry *registry, struct error *error)
{
    if (!home_directory(HOME_STATE, "sandboxes", registry->path, error))
        return false;
    registry->directory = open_directory(AT_FDCWD, registry->path);
    return registry->directory >= 0 || fail_errno(error, "cannot open %s", registry->path);
}

static bool list_ids(struct registry *registry, struct error *error)
{
    return list_directory(registry->directory, ".", &registry->ids) ||
           fail_errno(error, "cannot list %s", registry->path);
}

const char *registry_name(const json_t *record)
{
    const char *name = text_at(record, "name");
    return *name ? name : text_at(record, "id");
}

bool registry_is_running(int directory)
{
    AUTO_CLOSE int probe = open_directory(directory, ".");
    if (probe < 0)
        return errno != ENOENT && errno != EBADF;
    return flock(probe, LOCK_SH | LOCK_NB) < 0;
}

static const char *state_of(const json_t *record, int directory, bool running)
{
    if (value_at(record, "quarantine"))
        return "quarantined";
    if (record_is_snapshot(record))
        return "snapshot";
    if (running)
        return "running";
    if (value_at(record, "damage"))
        return "damaged";
    if (saved_exists(directory))
        return "paused";
    return value_at(record, "result") ? "exited" : "crashed";
}

/* NULL for what is no sandbox any more. The lock is looked at first: a run that has ended has
 * written its last record. */
static json_t *load(int directory, const char *id, bool running)
{
    AUTO_JSON json_t *record = record_read(directory, id);
    if (!record || (!running && !flag_at(record, "kept") && !quarantine_preserves(directory)))
        return NULL;
    if (text_equal(text_at(record, "state"), "unreadable"))
        return json_incref(record);
    if (record_is_on_node(record)) {
        json_object_set_new(record, "state", json_string(KIND_ON_NODE));
        return json_incref(record);
    }
    json_object_set_new(record, "quarantine", quarantine_note(directory));
    json_object_set_new(record, "state", json_string(state_of(record, directory, running)));
    if (!running && record_ended_uncleanly(record) && *text_at(record, "name") &&
        !text_equal(text_at(record, "kind"), "gate") && !saved_exists(directory))
        json_object_set_new(record, "writes_may_be_missing", json_true());
    return json_incref(record);
}

static bool remove_directory(int registry, const char *id)
{
    char removed[NAME_MAX + 1];
    text_format(removed, sizeof removed, REMOVED_PREFIX "%s", id);
    if (renameat(registry, id, registry, removed) < 0)
        return errno == ENOENT;
    return remove_tree(registry, removed) || !may_exist(registry, removed);
}

/* Only a name keeps a disk. Version 0.1.0 kept some others, and those stay. */
static void drop_unnamed_disk(int directory, const json_t *record)
{
    if (!*text_at(record, "name") && value_at(record, "runs") && !quarantine_preserves(directory)) {
        unlinkat(directory, DISK_FILE, 0);
        unlinkat(directory, LAYER_FILE, 0);
        disk_chain_remove(directory);
    }
}

static json_t *load_or_sweep(const struct registry *registry, const char *id)
{
    if (text_starts_with(id, REMOVED_PREFIX)) {
        remove_tree(registry->directory, id);
        return NULL;
    }
    AUTO_CLOSE int directory = open_directory(registry->directory, id);
    if (directory < 0 && (errno == ENOENT || errno == ENOTDIR))
        return NULL;
    bool running = registry_is_running(directory);
    json_t *record = load(directory, id, running);
    if (running || !registry->is_locked)
        return record;
    if (record)
        drop_unnamed_disk(directory, record);
    else
        remove_directory(registry->directory, id);
    return record;
}

static int compare_ages(const void *one, const void *other)
{
    return strcmp(text_at(*(json_t *const *)one, "created"),
                  text_at(*(json_t *const *)other, "created"));
}

json_t *registry_list_with_fleet(struct error *error)
{
    AUTO_REGISTRY struct registry registry = {.directory = -1};
    if (!open_registry(&registry, error))
        return NULL;
    /* Sweeping can wait for another time, so nobody who holds the lock holds us up. */
    registry.is_locked = flock(registry.directory, LOCK_EX | LOCK_NB) == 0;
    if (!list_ids(&registry, error))
        return NULL;
    AUTO_FREE json_t **found = allocate(registry.ids.count + 1, sizeof(json_t *));
    size_t count = 0;
    for (size_t i = 0; i < registry.ids.count; i++)
        if ((found[count] = load_or_sweep(&registry, registry.ids.items[i])))
            count++;
    qsort(found, count, sizeof(json_t *), compare_ages);
    json_t *records = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(records, found[i]);
    return records;
}

json_t *registry_list(struct error *error)
{
    json_t *records = registry_list_with_fleet(error);
    for (size_t i = json_array_size(records); i-- > 0;)
        if (record_is_on_node(json_array_get(records, i)))
            json_array_remove(records, i);
    return records;
}

/* Parsing is most of the cost, and a whole record that lacks the quoted name needs none. */
static bool may_be_named(const struct registry *registry, const char *id, const char *name)
{
    char path[PATH_MAX], text[4 * KIB], quoted[NAME_MAX];
    text_format(path, sizeof path, "%s/" RECORD_FILE, id);
    text_format(quoted, sizeof quoted, "\"%s\"", name);
    AUTO_CLOSE int fd = openat(registry->directory, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = read(fd, text, sizeof text - 1);
    text[MAX(length, 0)] = '\0';
    return !text_ends_with(text, "\n}\n") || !strstr(text, "\"name\"") || strstr(text, quoted);
}

/* NULL if none has that name. */
static const char *id_of_name(const struct registry *registry, const char *name)
{
    for (size_t i = 0; *name && i < registry->ids.count; i++) {
        const char *id = registry->ids.items[i];
        if (!may_be_named(registry, id, name))
            continue;
        AUTO_JSON json_t *record = load_or_sweep(registry, id);
        if (text_equal(text_at(record, "name"), name))
            return id;
    }
    return NULL;
}

/* Every run pays for this, so what a name has kept is passed over at the cost of one look. */
static void sweep(const struct registry *registry)
{
    for (size_t i = 0; i < registry->ids.count; i++) {
        char path[PATH_MAX];
        const char *id = registry->ids.items[i];
        text_format(path, sizeof path, "%s/" SPECIFICATION_FILE, id);
        if (*id == '.' || !may_exist(registry->directory, path))
            json_decref(load_or_sweep(registry, id));
    }
}

bool registry_create(struct sandbox_entry *entry, json_t *record, struct error *error)
{
    AUTO_REGISTRY struct registry registry = {.directory = -1, .is_locked = true};
    const char *name = text_at(record, "name"), *id = text_at(record, "id");
    *entry = (struct sandbox_entry){.directory = -1, .record = record};
    if (!open_registry(&registry, error) ||
        !lock_file(registry.directory, LOCK_EX, "another sandbox to be registered", error) ||
        !list_ids(&registry, error))
        return false;
    sweep(&registry);
    const char *other = id_of_name(&registry, name);
    AUTO_JSON json_t *holder = other ? load_or_sweep(&registry, other) : NULL;
    if (other && (record_is_snapshot(holder) || record_is_snapshot(record)))
        return fail_as(ERROR_EXISTS, error,
                       "a sandbox or a snapshot has the name '%s' already; choose another", name);
    if (other)
        return fail_as(ERROR_EXISTS, error,
                       "there is a sandbox '%s' already; `bulkhead start %s` runs it again, and "
                       "`bulkhead rm %s` frees the name",
                       name, name, name);
    if (!path_join(entry->path, registry.path, id, error))
        return false;
    if (mkdirat(registry.directory, id, 0700) < 0 ||
        (entry->directory = open_directory(registry.directory, id)) < 0)
        return fail_errno(error, "cannot create the directory %s", entry->path);
    if (!lock_file(entry->directory, LOCK_EX, "a look at the new sandbox to end", error))
        return false;
    quarantine_prepare(entry->directory);
    return record_write(entry->path, record, error);
}

static bool reload(struct sandbox_entry *entry, bool running, struct error *error)
{
    const char *id = path_last(entry->path);
    json_t *record = may_exist(AT_FDCWD, entry->path) ? load(entry->directory, id, running) : NULL;
    if (!record)
        return fail_as(ERROR_NOT_FOUND, error, "the sandbox %s is gone", id);
    json_decref(entry->record);
    entry->record = record;
    return true;
}

bool registry_refresh(struct sandbox_entry *entry, struct error *error)
{
    return reload(entry, registry_is_running(entry->directory), error);
}

bool registry_refresh_at_rest(struct sandbox_entry *entry, struct error *error)
{
    return reload(entry, false, error);
}

/* Whoever only looks whether it runs holds the lock too, for a moment. */
bool registry_claim(struct sandbox_entry *entry, struct error *error)
{
    struct wait wait = {.what = "another command on this sandbox"};
    while (flock(entry->directory, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno(error, "cannot lock %s", entry->path);
        if (registry_is_running(entry->directory))
            return fail_as(ERROR_BUSY, error, "the sandbox %s is running",
                           registry_name(entry->record));
        if (!wait_some_more(&wait, error))
            return false;
    }
    registry_remove_sockets(entry);
    return reload(entry, false, error);
}

bool registry_keep(struct sandbox_entry *entry, struct error *error)
{
    json_object_set_new(entry->record, "kept", json_true());
    if (!record_write(entry->path, entry->record, error))
        return false;
    AUTO_CLOSE int registry = open_directory(entry->directory, "..");
    return (registry >= 0 && fsync(registry) == 0) ||
           fail_errno(error, "cannot write %s", entry->path);
}

bool registry_remove(struct sandbox_entry *entry, struct error *error)
{
    AUTO_REGISTRY struct registry registry = {.directory = -1};
    if (!open_registry(&registry, error))
        return false;
    return remove_directory(registry.directory, path_last(entry->path)) ||
           fail_errno(error, "cannot remove %s", entry->path);
}

void registry_finish(struct sandbox_entry *entry, json_t *result)
{
    struct error error;
    json_object_set_new(entry->record, "result", result);
    if (entry->directory < 0)
        return;
    registry_remove_sockets(entry);
    drop_unnamed_disk(entry->directory, entry->record);
    bool is_kept = flag_at(entry->record, "kept") || quarantine_preserves(entry->directory);
    bool is_done =
        is_kept ? record_write(entry->path, entry->record, &error) : registry_remove(entry, &error);
    if (!is_done)
        say("%s", error.text);
}

static bool find_by_id(const struct registry *registry, const char *start, const char **id,
                       struct error *error)
{
    size_t matches = 0;
    for (size_t i = 0; strlen(start) >= ID_PREFIX_MIN && i < registry->ids.count; i++) {
        if (!text_starts_with(registry->ids.items[i], start))
            continue;
        AUTO_JSON json_t *record = load_or_sweep(registry, registry->ids.items[i]);
        if (record) {
            *id = registry->ids.items[i];
            matches++;
        }
    }
    return matches == 1 || fail_as(matches ? ERROR_INVALID : ERROR_NOT_FOUND, error,
                                   "there is %s sandbox '%s'; `bulkhead ps` lists them",
                                   matches ? "more than one" : "no", start);
}

bool registry_find_with_fleet(struct sandbox_entry *entry, const char *name, struct error *error)
{
    AUTO_REGISTRY struct registry registry = {.directory = -1};
    *entry = (struct sandbox_entry){.directory = -1};
    if (!open_registry(&registry, error) || !list_ids(&registry, error))
        return false;
    const char *id = id_of_name(&registry, name);
    if (!id && !find_by_id(&registry, name, &id, error))
        return false;
    if (!path_join(entry->path, registry.path, id, error))
        return false;
    entry->directory = open_directory(registry.directory, id);
    if (entry->directory < 0)
        return fail_errno(error, "cannot open %s", entry->path);
    if (registry_refresh(entry, error))
        return true;
    close_fd(&entry->directory);
    return false;
}

bool registry_find(struct sandbox_entry *entry, const char *name, struct error *error)
{
    if (!registry_find_with_fleet(entry, name, error))
        return false;
    if (!record_is_on_node(entry->record))
        return true;
    (void)fail_as(ERROR_INVALID, error,
                  "%s is on the node %s, where only exec, cp, diff, apply, sync, git, logs, stop, "
                  "start and rm reach it",
                  name, text_at(entry->record, "task.node"));
    registry_close(entry);
    return false;
}

void registry_close(struct sandbox_entry *entry)
{
    if (entry->record)
        close_fd(&entry->directory);
    json_decref(entry->record);
    entry->record = NULL;
}
