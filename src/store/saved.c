#include "store/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sparse_file.h"

#define LARGE MIB

bool saved_exists(int sandbox)
{
    return may_exist(sandbox, SAVED_DIRECTORY "/" SAVED_FACTS);
}

int saved_begin(int sandbox, struct error *error)
{
    remove_tree(sandbox, SAVING_DIRECTORY);
    int saving = mkdirat(sandbox, SAVING_DIRECTORY, 0700) == 0
                     ? open_directory(sandbox, SAVING_DIRECTORY)
                     : -1;
    if (saving < 0)
        error_set_errno(error, "cannot make a directory for the guest's memory");
    return saving;
}

static json_int_t time_of(const struct stat *status)
{
    return (json_int_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
}

bool saved_seal(int saving, json_t *facts, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_BUFFER struct buffer text = {0};
    json_t *files = json_object();
    json_object_update_new(facts, json_pack("{si so}", "schema", JSON_SCHEMA, "files", files));
    if (!list_directory(saving, ".", &names))
        return fail_errno(error, "cannot list the saved files");
    for (size_t i = 0; i < names.count; i++) {
        uint64_t sum;
        struct stat status;
        AUTO_CLOSE int fd = openat(saving, names.items[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0 || fstat(fd, &status) < 0 || !sparse_checksum(fd, &sum))
            return fail_errno(error, "cannot write the guest's %s", names.items[i]);
        json_object_set_new(
            files, names.items[i],
            json_pack("{sI sI}", "checksum", (json_int_t)(sum >> 1), "mtime_ns", time_of(&status)));
    }
    json_serialise(facts, true, &text);
    AUTO_CLOSE int fd = openat(saving, SAVED_FACTS, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    return (fd >= 0 && write_all(fd, buffer_bytes(&text), text.length) && fsync(fd) == 0 &&
            fsync(saving) == 0) ||
           fail_errno(error, "cannot write " SAVED_FACTS);
}

bool saved_commit(int sandbox, struct error *error)
{
    remove_tree(sandbox, SAVED_DIRECTORY);
    return (renameat(sandbox, SAVING_DIRECTORY, sandbox, SAVED_DIRECTORY) == 0 &&
            fsync(sandbox) == 0) ||
           fail_errno(error, "cannot keep the guest's memory");
}

bool saved_discard(int sandbox, struct error *error)
{
    remove_tree(sandbox, SAVING_DIRECTORY);
    AUTO_CLOSE int directory = open_directory(sandbox, SAVED_DIRECTORY);
    if (directory < 0 && errno == ENOENT)
        return true;
    if (directory < 0 || (unlinkat(directory, SAVED_FACTS, 0) < 0 && errno != ENOENT) ||
        fsync(directory) < 0)
        return fail_errno(error, "cannot remove the sandbox's saved memory");
    remove_tree(sandbox, SAVED_DIRECTORY);
    return true;
}

int saved_file(const struct saved *saved, const char *name)
{
    return openat(saved->directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool is_whole(const struct saved *saved, const char *name, const json_t *file,
                     bool thoroughly)
{
    uint64_t sum;
    struct stat status;
    AUTO_CLOSE int fd = saved_file(saved, name);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (!thoroughly && status.st_size > (off_t)LARGE &&
        time_of(&status) == number_at(file, "mtime_ns"))
        return true;
    return sparse_checksum(fd, &sum) && (long)(sum >> 1) == number_at(file, "checksum");
}

bool saved_open(struct saved *saved, int sandbox, bool thoroughly, struct error *error)
{
    const char *name;
    json_t *file;
    saved->directory = open_directory(sandbox, SAVED_DIRECTORY);
    AUTO_CLOSE int fd = saved_file(saved, SAVED_FACTS);
    saved->facts = fd >= 0 ? json_loadfd(fd, 0, NULL) : NULL;
    if (number_at(saved->facts, "schema") > JSON_SCHEMA)
        return fail(error, "it is from a newer Bulkhead");
    if (!value_at(saved->facts, "files." SAVED_MEMORY))
        return fail_as(ERROR_DAMAGED, error, "its " SAVED_FACTS " is damaged");
    json_object_foreach (value_at(saved->facts, "files"), name, file)
        if (!is_whole(saved, name, file, thoroughly))
            return fail_as(ERROR_DAMAGED, error, "its file '%s' is damaged", name);
    return true;
}

void saved_close(struct saved *saved)
{
    close_fd(&saved->directory);
    json_decref(saved->facts);
    saved->facts = NULL;
}
