/* The calls on files. As with E2B, they have root's rights, and what they make is the user's. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/files.h"
#include "init/call/call.h"

#define METADATA "user.e2b."

enum {
    ATTRIBUTES_MAX = 64 * KIB
};

struct owner {
    uint32_t id;
    char name[NAME_MAX];
};

/* A listing asks for the same one again and again. */
static const char *name_of(uint32_t id, bool is_group)
{
    static struct owner last[2];
    struct owner *owner = &last[is_group];
    if (owner->name[0] && owner->id == id)
        return owner->name;
    owner->id = id;
    text_format(owner->name, sizeof owner->name, "%u", id);
    FILE *file = fopen(is_group ? "/etc/group" : "/etc/passwd", "re");
    for (const struct group *each; file && is_group && (each = fgetgrent(file));)
        if (each->gr_gid == id && text_format(owner->name, NAME_MAX, "%s", each->gr_name))
            break;
    for (const struct passwd *each; file && !is_group && (each = fgetpwent(file));)
        if (each->pw_uid == id && text_format(owner->name, NAME_MAX, "%s", each->pw_name))
            break;
    if (file)
        fclose(file);
    return owner->name;
}

static void write_metadata(const char *path, struct buffer *json)
{
    static char names[ATTRIBUTES_MAX], value[ATTRIBUTES_MAX + 1];
    ssize_t size = listxattr(path, names, sizeof names);
    bool has_any = false;
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        ssize_t length =
            text_starts_with(name, METADATA) ? getxattr(path, name, value, ATTRIBUTES_MAX) : -1;
        if (length < 0)
            continue;
        value[length] = '\0';
        json_write(json, has_any ? ",%s:%s" : ",'metadata':{%s:%s", name + strlen(METADATA), value);
        has_any = true;
    }
    json_write(json, has_any ? "}" : "");
}

/* A link has the type and the mode of what it leads to, if that is there. */
bool call_describe_file(const char *path, struct buffer *json)
{
    struct stat own, target;
    char permissions[] = "-rwxrwxrwx", real[PATH_MAX] = "";
    if (lstat(path, &own) < 0)
        return false;
    bool is_link = S_ISLNK(own.st_mode);
    if (!is_link || stat(path, &target) < 0)
        target = own;
    permissions[0] = (char)(is_link ? 'L' : S_ISDIR(own.st_mode) ? 'd' : '-');
    for (size_t i = 1; i < sizeof permissions - 1; i++)
        permissions[i] = (char)(own.st_mode & 01000 >> i ? permissions[i] : '-');
    json_write(json,
               "{'name':%s,'path':%s,'type':%s,'size':'%u','mode':%u,'permissions':%s,'owner':%s,"
               "'group':%s,'modifiedTime':%t",
               path_last(path), path,
               S_ISDIR(target.st_mode)   ? "FILE_TYPE_DIRECTORY"
               : S_ISLNK(target.st_mode) ? "FILE_TYPE_SYMLINK"
                                         : "FILE_TYPE_FILE",
               (uint64_t)own.st_size, (uint64_t)(target.st_mode & 0777), permissions,
               name_of(own.st_uid, false), name_of(own.st_gid, true), own.st_mtim);
    if (is_link && !realpath(path, real))
        real[MAX(readlink(path, real, sizeof real - 1), 0)] = '\0';
    if (is_link)
        json_write(json, ",'isSymlink':true,'symlinkTarget':%s", real);
    write_metadata(path, json);
    json_write(json, "}");
    return true;
}

static _Noreturn void fail_on(struct call *call, const char *path)
{
    int cause = errno;
    call_fail(call, cause, "%s: %s", path, strerrordesc_np(cause));
}

static _Noreturn void answer_with_entry(struct call *call, const char *path)
{
    struct buffer json = {0};
    json_write(&json, "{'entry':");
    if (!call_describe_file(path, &json)) {
        errno = errno == ENOTDIR ? ENOENT : errno;
        fail_on(call, path);
    }
    json_write(&json, "}");
    call_answer(call, &json);
}

static void make_parents(struct call *call, const char *path)
{
    for (const char *end = path; (end = strchr(end + 1, '/'));) {
        char parent[PATH_MAX];
        text_format(parent, sizeof parent, "%.*s", (int)(end - path), path);
        if (mkdir(parent, 0755) == 0)
            (void)!chown(parent, call->account.user, call->account.groups[0]);
        else if (errno != EEXIST)
            fail_on(call, parent);
    }
}

void call_stat(struct call *call)
{
    char path[PATH_MAX];
    call_resolve(call, call->words[0], path);
    answer_with_entry(call, path);
}

void call_make_directory(struct call *call)
{
    char path[PATH_MAX];
    struct stat status;
    call_resolve(call, call->words[0], path);
    make_parents(call, path);
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        call_fail(call, EINVAL, "%s is there, and is no directory", path);
    if (mkdir(path, 0755) < 0 || chown(path, call->account.user, call->account.groups[0]) < 0)
        fail_on(call, path);
    answer_with_entry(call, path);
}

void call_move(struct call *call)
{
    char from[PATH_MAX], to[PATH_MAX];
    call_resolve(call, call->words[0], from);
    call_resolve(call, call->words[1], to);
    if (lstat(from, &(struct stat){0}) < 0)
        fail_on(call, from);
    make_parents(call, to);
    if (rename(from, to) < 0)
        fail_on(call, to);
    answer_with_entry(call, to);
}

/* Sends as it goes, and follows no link but the first. */
static void list(struct call *call, const char *directory, uint64_t depth, struct buffer *json)
{
    AUTO_STRINGS struct strings names = {0};
    struct error too_long;
    (void)!list_directory(AT_FDCWD, directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_MAX];
        struct stat status;
        size_t before = json->length;
        json_write_comma(json);
        if (!path_join(path, text_equal(directory, "/") ? "" : directory, names.items[i],
                       &too_long) ||
            !call_describe_file(path, json)) {
            json->length = before;
            continue;
        }
        if (json->length > CALL_RECORD_MAX) {
            call_send(call, buffer_bytes(json), json->length - 1);
            buffer_consume(json, json->length - 1);
        }
        if (depth > 1 && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            list(call, path, depth - 1, json);
    }
}

void call_list_directory(struct call *call)
{
    char path[PATH_MAX], real[PATH_MAX];
    struct buffer json = {0};
    struct stat status;
    call_resolve(call, call->words[0], path);
    if (!realpath(path, real) || stat(real, &status) < 0)
        fail_on(call, path);
    if (!S_ISDIR(status.st_mode))
        call_fail(call, ENOTDIR, "%s is not a directory", path);
    json_write(&json, "{'entries':[");
    list(call, real, call_number(call->words[1]), &json);
    json_write(&json, "]}");
    call_answer(call, &json);
}

void call_remove(struct call *call)
{
    char path[PATH_MAX];
    struct buffer json = {0};
    call_resolve(call, call->words[0], path);
    if (!remove_tree(AT_FDCWD, path) && lstat(path, &(struct stat){0}) == 0)
        call_fail(call, 0, "cannot remove all of %s", path);
    json_write(&json, "{}");
    call_answer(call, &json);
}

/* A second word is where to begin. After a failed read the answer has no end, so the client sees
 * that it is cut short. */
void call_download(struct call *call)
{
    static uint8_t bytes[CALL_RECORD_MAX];
    char path[PATH_MAX];
    struct stat status;
    ssize_t count;
    call_resolve(call, call->words[0], path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        fail_on(call, path);
    if (!S_ISREG(status.st_mode))
        call_fail(call, EINVAL, "%s is %s", path,
                  S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (call->words[1])
        lseek(fd, (off_t)call_number(call->words[1]), SEEK_SET);
    while ((count = read(fd, bytes, sizeof bytes)) > 0)
        call_send(call, bytes, (size_t)count);
    if (count == 0)
        call_answer(call, &(struct buffer){0});
}

/* `words` are each key and its value. */
static bool replace_metadata(int fd, char **words)
{
    static char names[ATTRIBUTES_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1)
        if (text_starts_with(name, METADATA))
            fremovexattr(fd, name);
    for (; words[0] && words[1]; words += 2) {
        char name[2 * NAME_MAX];
        text_format(name, sizeof name, METADATA "%s", words[0]);
        if (fsetxattr(fd, name, words[1], strlen(words[1]), 0) < 0)
            return false;
    }
    return true;
}

void call_upload(struct call *call)
{
    char path[PATH_MAX];
    struct buffer record = {0}, json = {0};
    call_resolve(call, call->words[0], path);
    make_parents(call, path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0666);
    if (fd < 0 || fchown(fd, call->account.user, call->account.groups[0]) < 0)
        fail_on(call, path);
    do {
        if (!call_read_record(CALL_FD, CALL_RECORD_MAX, &record))
            _exit(1);
        if (!write_all(fd, buffer_bytes(&record), record.length))
            fail_on(call, path);
    } while (record.length > 0);
    if (!replace_metadata(fd, call->words + 1))
        call_fail(call, EINVAL, "%s cannot hold that metadata: %s", path, strerrordesc_np(errno));
    json_write(&json, "{'name':%s,'path':%s,'type':'file'", path_last(path), path);
    write_metadata(path, &json);
    json_write(&json, "}");
    call_answer(call, &json);
}
