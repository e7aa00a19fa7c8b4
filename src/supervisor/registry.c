#include "supervisor/registry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/home.h"
#include "supervisor/quarantine.h"

#define RECORD_FILE "record.json"

enum {
    RECORD_FORMAT = 1,
    ID_PREFIX_MIN = 4
};

static const struct {
    const char *name;
    int type;
} sockets[] = {
    [SOCKET_JOBS] = {"control", SOCK_STREAM}, [SOCKET_ORDERS] = {"orders", SOCK_SEQPACKET}};

const char *registry_name(const json_t *record)
{
    const char *name = text_at(record, "name");
    return *name ? name : text_at(record, "id");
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
    json_t *note = record ? quarantine_note(directory) : NULL;
    if (!running && !json_is_true(json_object_get(record, "kept")) &&
        !(record && quarantine_preserves(directory))) {
        remove_tree(registry, id);
        return NULL;
    }
    const char *state = running                             ? "running"
                        : json_object_get(record, "result") ? "exited"
                                                            : "crashed";
    json_object_set_new(record, "state", json_string(note ? "quarantined" : state));
    json_object_set_new(record, "quarantine", note);
    return json_incref(record);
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
        while (place > 0 && strcmp(text_at(json_array_get(records, place - 1), "created"),
                                   text_at(record, "created")) > 0)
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
    const char *name = text_at(record, "name");
    *entry = (struct sandbox_entry){.directory = -1, .record = record};
    json_object_set_new(record, "schema", json_integer(RECORD_FORMAT));
    AUTO_CLOSE int registry = lock_registry(entry->path, error);
    AUTO_JSON json_t *others = load_all(registry);
    for (size_t i = 0; *name && i < json_array_size(others); i++)
        if (text_equal(text_at(json_array_get(others, i), "name"), name))
            return fail(error,
                        "there is a sandbox '%s' already; choose another name, or `bulkhead rm %s`",
                        name, name);
    if (registry < 0 || !path_join(entry->path, entry->path, text_at(record, "id"), error) ||
        !make_directories(entry->path, 0700, error))
        return false;
    entry->directory = open_directory(AT_FDCWD, entry->path);
    flock(entry->directory, LOCK_EX);
    quarantine_prepare(entry->directory);
    return save(entry, error);
}

bool registry_remove(struct sandbox_entry *entry, struct error *error)
{
    char path[PATH_MAX];
    AUTO_CLOSE int lock = lock_registry(path, error);
    (void)lock;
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
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        unlinkat(entry->directory, sockets[i].name, 0);
    bool is_kept = json_is_true(json_object_get(entry->record, "kept")) ||
                   quarantine_preserves(entry->directory);
    if (!(is_kept ? save(entry, &error) : registry_remove(entry, &error)))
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
        if (*name && text_equal(text_at(record, "name"), name))
            named = record;
        if (strlen(name) >= ID_PREFIX_MIN && text_starts_with(text_at(record, "id"), name) &&
            ++matches)
            by_id = record;
    }
    if (!named && matches != 1)
        return fail(error, "there is %s sandbox '%s'; `bulkhead ps` lists them",
                    matches ? "more than one" : "no", name);
    entry->record = json_incref(named ? named : by_id);
    entry->directory = open_directory(registry, text_at(entry->record, "id"));
    return path_join(entry->path, entry->path, text_at(entry->record, "id"), error);
}

void registry_close(struct sandbox_entry *entry)
{
    if (entry->record)
        close_fd(&entry->directory);
    json_decref(entry->record);
    entry->record = NULL;
}

/* Through the descriptor, since the real path may be too long for a socket's. */
static struct sockaddr_un address_of(const struct sandbox_entry *entry, enum registry_socket which)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", entry->directory,
                sockets[which].name);
    return address;
}

int registry_listen(const struct sandbox_entry *entry, enum registry_socket which)
{
    const struct sockaddr_un address = address_of(entry, which);
    AUTO_CLOSE int fd = socket(AF_UNIX, sockets[which].type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(fd, SOMAXCONN) == 0
               ? take_fd(&fd)
               : -1;
}

int registry_connect(const struct sandbox_entry *entry, enum registry_socket which)
{
    enum {
        PATIENCE_STEPS = 200,
        STEP_US = 10 * 1000
    };
    const struct sockaddr_un address = address_of(entry, which);
    /* The socket comes a moment after the record. */
    for (int step = 0; step < PATIENCE_STEPS && registry_is_running(entry->directory); step++) {
        AUTO_CLOSE int fd = socket(AF_UNIX, sockets[which].type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
            return take_fd(&fd);
        usleep(STEP_US);
    }
    return -1;
}

int registry_open_supervisor(const struct sandbox_entry *entry)
{
    struct ucred peer = {0};
    AUTO_CLOSE int socket = registry_connect(entry, SOCKET_ORDERS);
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    /* While it holds its lock, its process ID cannot have gone to another. */
    return registry_is_running(entry->directory) ? take_fd(&process) : -1;
}
