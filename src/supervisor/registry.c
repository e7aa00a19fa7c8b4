#include "supervisor/registry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/home.h"

#define RECORD_FILE "record.json"

enum {
    RECORD_FORMAT = 1,
    ID_PREFIX_MIN = 4
};

const char *registry_field(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

bool registry_is_running(int directory)
{
    AUTO_CLOSE int probe = open_directory(directory, ".");
    return probe >= 0 && flock(probe, LOCK_SH | LOCK_NB) < 0;
}

/* Held while entries are made or swept. */
static int lock_registry(char path[PATH_MAX], struct error *error)
{
    int lock =
        home_directory(HOME_STATE, "sandboxes", path, error) ? open_directory(AT_FDCWD, path) : -1;
    flock(lock, LOCK_EX);
    return lock;
}

/* NULL for what is no sandbox any more, which is then removed. */
static json_t *load_or_sweep(int registry, const char *id)
{
    AUTO_CLOSE int directory = open_directory(registry, id);
    bool running = registry_is_running(directory);
    AUTO_CLOSE int fd = openat(directory, RECORD_FILE, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *record = fd >= 0 && read_to_end(fd, 16 * MIB, &text)
                                   ? json_loads(buffer_text(&text), 0, NULL)
                                   : NULL;
    /* One that we cannot read may hold someone's work, so it stays until it is removed by its ID.
     */
    if (fd >= 0 && json_integer_value(json_object_get(record, "schema")) != RECORD_FORMAT)
        return json_pack("{so ss}", "id", json_text(id), "state", "unreadable");
    if (!running && !json_is_true(json_object_get(record, "kept")))
        remove_tree(registry, id);
    else if (record)
        json_object_set_new(record, "state",
                            json_string(running                             ? "running"
                                        : json_object_get(record, "result") ? "exited"
                                                                            : "crashed"));
    return json_object_get(record, "state") ? json_incref(record) : NULL;
}

static json_t *load_all(int registry)
{
    AUTO_STRINGS struct strings ids = {0};
    json_t *records = json_array();
    if (!list_directory(registry, ".", &ids))
        return records;
    for (size_t i = 0; i < ids.count; i++) {
        json_t *record = load_or_sweep(registry, ids.items[i]);
        size_t place = json_array_size(records);
        while (place > 0 && strcmp(registry_field(json_array_get(records, place - 1), "created"),
                                   registry_field(record, "created")) > 0)
            place--;
        json_array_insert_new(records, place, record);
    }
    return records;
}

json_t *registry_list(struct error *error)
{
    char path[PATH_MAX];
    AUTO_CLOSE int registry = lock_registry(path, error);
    return registry < 0 ? NULL : load_all(registry);
}

static bool save(const struct sandbox_entry *entry, struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, entry->path, RECORD_FILE, error) &&
           json_replace_file(path, entry->record, error);
}

bool registry_create(struct sandbox_entry *entry, json_t *record, struct error *error)
{
    const char *name = registry_field(record, "name");
    *entry = (struct sandbox_entry){.directory = -1, .record = record};
    json_object_set_new(record, "schema", json_integer(RECORD_FORMAT));
    AUTO_CLOSE int registry = lock_registry(entry->path, error);
    AUTO_JSON json_t *others = load_all(registry);
    for (size_t i = 0; *name && i < json_array_size(others); i++)
        if (text_equal(registry_field(json_array_get(others, i), "name"), name))
            return fail(error,
                        "there is a sandbox '%s' already; choose another name, or `bulkhead rm %s`",
                        name, name);
    if (registry < 0 || !path_join(entry->path, entry->path, registry_field(record, "id"), error) ||
        !make_directories(entry->path, 0700, error))
        return false;
    entry->directory = open_directory(AT_FDCWD, entry->path);
    flock(entry->directory, LOCK_EX);
    return save(entry, error);
}

bool registry_remove(struct sandbox_entry *entry, struct error *error)
{
    char path[PATH_MAX];
    AUTO_CLOSE int registry = lock_registry(path, error);
    /* Without its record, whatever a crash leaves of it is swept. */
    unlinkat(entry->directory, RECORD_FILE, 0);
    return remove_tree(AT_FDCWD, entry->path) || fail_errno(error, "cannot remove %s", entry->path);
}

void registry_finish(struct sandbox_entry *entry, json_t *result)
{
    struct error error;
    json_object_set_new(entry->record, "result", result);
    if (entry->directory < 0)
        return;
    unlinkat(entry->directory, "control", 0);
    if (!(json_is_true(json_object_get(entry->record, "kept")) ? save(entry, &error)
                                                               : registry_remove(entry, &error)))
        say("%s", error.text);
}

bool registry_find(struct sandbox_entry *entry, const char *name, struct error *error)
{
    *entry = (struct sandbox_entry){.directory = -1};
    AUTO_CLOSE int registry = lock_registry(entry->path, error);
    AUTO_JSON json_t *records = load_all(registry);
    json_t *named = NULL, *by_id = NULL, *record;
    size_t index, matches = 0;
    if (registry < 0)
        return false;
    json_array_foreach (records, index, record) {
        if (*name && text_equal(registry_field(record, "name"), name))
            named = record;
        if (strlen(name) >= ID_PREFIX_MIN && text_starts_with(registry_field(record, "id"), name) &&
            ++matches)
            by_id = record;
    }
    if (!named && matches != 1)
        return fail(error, "there is %s sandbox '%s'; `bulkhead ps` lists them",
                    matches ? "more than one" : "no", name);
    entry->record = json_incref(named ? named : by_id);
    entry->directory = open_directory(registry, registry_field(entry->record, "id"));
    return path_join(entry->path, entry->path, registry_field(entry->record, "id"), error);
}

void registry_close(struct sandbox_entry *entry)
{
    if (entry->record)
        close_fd(&entry->directory);
    json_decref(entry->record);
    entry->record = NULL;
}

/* Through the descriptor, since the real path may be too long for a socket's. */
static struct sockaddr_un control_address(const struct sandbox_entry *entry)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/control",
                entry->directory);
    return address;
}

int registry_listen(const struct sandbox_entry *entry)
{
    const struct sockaddr_un address = control_address(entry);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(fd, SOMAXCONN) == 0
               ? take_fd(&fd)
               : -1;
}

int registry_connect(const struct sandbox_entry *entry)
{
    enum {
        PATIENCE_STEPS = 200,
        STEP_US = 10 * 1000
    };
    const struct sockaddr_un address = control_address(entry);
    /* The socket comes a moment after the record. */
    for (int step = 0; step < PATIENCE_STEPS && registry_is_running(entry->directory); step++) {
        AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
            return take_fd(&fd);
        usleep(STEP_US);
    }
    return -1;
}
