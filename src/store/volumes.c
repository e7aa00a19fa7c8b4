#include "store/volumes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/home.h"
#include "base/lock.h"
#include "base/units.h"
#include "store/registry.h"

#define FOLDER "volumes"
#define DESCRIPTION_FILE "volume.json"

bool volume_name_check(const char *name, struct error *error)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (!name[length] && length <= VOLUME_NAME_MAX && !strchr("._-", *name)) ||
           fail_as(ERROR_INVALID, error,
                   "a volume's name has up to %d letters, digits and ._-, and begins with a letter "
                   "or digit",
                   VOLUME_NAME_MAX);
}

static bool find_place(const char *name, char folder[PATH_MAX], char place[PATH_MAX],
                       struct error *error)
{
    return volume_name_check(name, error) && home_directory(HOME_STATE, FOLDER, folder, error) &&
           path_join(place, folder, name, error);
}

static bool fill(const char *directory, uint64_t size, volume_formatter *format,
                 struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *description =
        json_pack("{si ss}", "schema", JSON_SCHEMA, "created", format_now().text);
    json_serialise(description, true, &text);
    if (!make_directories(directory, 0700, error) || !path_join(path, directory, DISK_FILE, error))
        return false;
    AUTO_CLOSE int disk = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (disk < 0 || ftruncate(disk, (off_t)size) < 0)
        return fail_errno(error, "cannot make a disk of %s as %s", format_size(size).text, path);
    return format(disk, error) &&
           (fsync(disk) == 0 || fail_errno(error, "cannot write %s", path)) &&
           path_join(path, directory, DESCRIPTION_FILE, error) &&
           replace_file_durably(path, buffer_bytes(&text), text.length, 0600, error);
}

bool volume_create(const char *name, uint64_t size, volume_formatter *format, struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    char folder[PATH_MAX], place[PATH_MAX], made[PATH_MAX];
    if (!find_place(name, folder, place, error) || !staging_open(&work, folder, error) ||
        !path_join(made, work.path, "volume", error) || !fill(made, size, format, error))
        return false;
    if (rename(made, place) < 0)
        return errno == ENOTEMPTY || errno == EEXIST
                   ? fail_as(ERROR_EXISTS, error, "there is a volume '%s' already", name)
                   : fail_errno(error, "cannot write %s", place);
    AUTO_CLOSE int parent = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(parent) == 0 || fail_errno(error, "cannot write %s", folder);
}

/* An empty object if it cannot be read: the disk is what counts. */
static json_t *read_description(int directory)
{
    AUTO_CLOSE int fd = openat(directory, DESCRIPTION_FILE, O_RDONLY | O_CLOEXEC);
    json_t *description = fd >= 0 ? json_loadfd(fd, 0, NULL) : NULL;
    return description ? description : json_object();
}

static int open_volume_directory(const char *name, struct error *error)
{
    char folder[PATH_MAX], place[PATH_MAX];
    if (!find_place(name, folder, place, error))
        return -1;
    int directory = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 && errno == ENOENT)
        (void)fail_as(ERROR_NOT_FOUND, error, "there is no volume '%s'; see `bulkhead volume ls`",
                      name);
    else if (directory < 0)
        error_set_errno(error, "cannot open %s", place);
    return directory;
}

int volume_open(const char *name, bool is_read_only, struct error *error)
{
    AUTO_CLOSE int directory = open_volume_directory(name, error);
    if (directory < 0)
        return -1;
    AUTO_JSON json_t *description = read_description(directory);
    if (number_at(description, "schema") > JSON_SCHEMA) {
        error_set(error, "the volume '%s' is from a newer Bulkhead; upgrade this one", name);
        return -1;
    }
    int disk = openat(directory, DISK_FILE, (is_read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (disk < 0)
        error_set_errno(error, "cannot open the disk of the volume '%s'", name);
    return disk;
}

/* The sandboxes whose records name it, oldest first. */
static json_t *users_among(const json_t *records, const char *name)
{
    json_t *users = json_array();
    size_t i, j;
    const json_t *record, *volume;
    json_array_foreach (records, i, record)
        json_array_foreach (value_at(record, "volumes"), j, volume)
            if (text_equal(text_at(volume, "name"), name))
                json_array_append_new(users, json_pack("{ss ss ss sb}", "id", text_at(record, "id"),
                                                       "name", registry_name(record), "state",
                                                       text_at(record, "state"), "read_only",
                                                       flag_at(volume, "read_only")));
    return users;
}

static json_t *users_of(const char *name, struct error *error)
{
    AUTO_JSON json_t *records = registry_list(error);
    return records ? users_among(records, name) : NULL;
}

/* What such a sandbox could write is evidence, and must not reach another. */
static bool check_quarantine(const json_t *users, const char *name, struct error *error)
{
    size_t i;
    const json_t *user;
    json_array_foreach (users, i, user)
        if (text_equal(text_at(user, "state"), "quarantined") && !flag_at(user, "read_only"))
            return fail_as(ERROR_QUARANTINED, error,
                           "the volume '%s' is in quarantine with the sandbox %s; `bulkhead "
                           "release %s` ends that",
                           name, text_at(user, "name"), text_at(user, "name"));
    return true;
}

/* It has no process to hold the lock, and its memory has what it read of the volume. */
static bool check_paused(const json_t *users, const char *name, bool is_read_only,
                         struct error *error)
{
    size_t i;
    const json_t *user;
    json_array_foreach (users, i, user)
        if (text_equal(text_at(user, "state"), "paused") &&
            !(flag_at(user, "read_only") && is_read_only))
            return fail_as(ERROR_BUSY, error,
                           "the paused sandbox %s holds the volume '%s'; `bulkhead stop %s` ends "
                           "its processes, and frees it",
                           text_at(user, "name"), name, text_at(user, "name"));
    return true;
}

static bool check_holders(const json_t *users, const char *name, bool is_read_only,
                          const char *own_id, struct error *error)
{
    size_t i;
    const json_t *user;
    json_array_foreach (users, i, user) {
        const char *state = text_at(user, "state");
        bool reads = flag_at(user, "read_only");
        if ((text_equal(state, "running") || text_equal(state, "quarantined")) &&
            !text_equal(text_at(user, "id"), own_id) && !(reads && is_read_only))
            return fail_as(ERROR_BUSY, error,
                           "the sandbox %s %s the volume '%s', which has one writer or any number "
                           "of readers (:ro); stop that sandbox first",
                           text_at(user, "name"), reads ? "reads" : "writes to", name);
    }
    return true;
}

/* With no sandbox to blame, the lock is that of a QEMU that is ending, and is waited for. */
static bool lock(int disk, const char *name, bool is_read_only, const char *sandbox,
                 struct error *error)
{
    struct wait wait = {.what = "the last user of a volume to end"};
    for (;;) {
        bool is_ours = flock(disk, (is_read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0;
        if (!is_ours && errno != EWOULDBLOCK)
            return fail_errno(error, "cannot lock the volume '%s'", name);
        AUTO_JSON json_t *users = users_of(name, error);
        if (!users || !check_quarantine(users, name, error) ||
            !check_paused(users, name, is_read_only, error))
            return false;
        if (is_ours)
            return true;
        if (!check_holders(users, name, is_read_only, sandbox, error) ||
            !wait_some_more(&wait, error))
            return false;
    }
}

int volume_claim(const char *name, bool is_read_only, const char *sandbox, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int disk = volume_open(name, is_read_only, error);
    if (disk < 0 || !lock(disk, name, is_read_only, sandbox, error))
        return -1;
    if (fstat(disk, &status) == 0 && status.st_nlink > 0)
        return take_fd(&disk);
    (void)fail_as(ERROR_NOT_FOUND, error, "the volume '%s' has just been removed", name);
    return -1;
}

bool volume_remove(const char *name, bool force, struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    char folder[PATH_MAX], place[PATH_MAX];
    AUTO_CLOSE int directory = open_volume_directory(name, error);
    if (directory < 0 || !find_place(name, folder, place, error))
        return false;
    /* One that has lost its disk can be removed too. */
    AUTO_CLOSE int disk =
        may_exist(directory, DISK_FILE) ? volume_claim(name, false, "", error) : -1;
    if (disk < 0 && may_exist(directory, DISK_FILE))
        return false;
    AUTO_JSON json_t *users = users_of(name, error);
    if (!users)
        return false;
    if (json_array_size(users) > 0 && !force)
        return fail_as(
            ERROR_BUSY, error,
            "the kept sandbox %s uses the volume '%s'; remove that first, or add --force",
            text_at(json_array_get(users, 0), "name"), name);
    /* First out of sight, if the host's disk has room for that. */
    struct error ignored;
    if (staging_open(&work, folder, &ignored) && renameat(AT_FDCWD, place, work.lock, name) == 0)
        return true;
    return remove_tree(AT_FDCWD, place) || fail_errno(error, "cannot remove %s", place);
}

json_t *volumes_list(struct error *error)
{
    char folder[PATH_MAX];
    AUTO_STRINGS struct strings names = {0};
    AUTO_JSON json_t *records = registry_list(error);
    if (!records || !home_directory(HOME_STATE, FOLDER, folder, error))
        return NULL;
    if (!list_directory(AT_FDCWD, folder, &names)) {
        error_set_errno(error, "cannot list %s", folder);
        return NULL;
    }
    json_t *volumes = json_array();
    for (size_t i = 0; i < names.count; i++) {
        struct error ignored;
        struct stat disk = {0};
        AUTO_CLOSE int directory = open_volume_directory(names.items[i], &ignored);
        if (directory < 0)
            continue;
        AUTO_JSON json_t *description = read_description(directory);
        fstatat(directory, DISK_FILE, &disk, 0);
        json_array_append_new(
            volumes, json_pack("{ss so sI sI so}", "name", names.items[i], "created",
                               json_text_or_null(text_at(description, "created")), "size",
                               (json_int_t)disk.st_size, "used", (json_int_t)disk.st_blocks * 512,
                               "sandboxes", users_among(records, names.items[i])));
    }
    return volumes;
}
