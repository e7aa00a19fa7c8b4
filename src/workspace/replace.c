#include "workspace/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "workspace/manifest.h"

#define TEMPORARY ".bulkhead-replacing"

static mode_t mode_for(int parent, const char *name, const struct stat *source,
                       enum copy_style style)
{
    struct stat old;
    if (style == AS_SAVED)
        return source->st_mode & 07777;
    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(old.st_mode))
        return source->st_mode & 0777;
    mode_t plain = old.st_mode & 0666;
    return source->st_mode & S_IXUSR ? plain | S_IXUSR | (plain & 0444) >> 2 : plain;
}

static bool copy_file(int parent, mode_t mode, int source_parent, const char *source_name,
                      const struct timespec *times)
{
    AUTO_CLOSE int in = openat(source_parent, source_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int out =
        in < 0 ? -1 : openat(parent, TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t count = out < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(out, in, NULL, GIB);
    return count == 0 && fchmod(out, mode) == 0 && futimens(out, times) == 0;
}

static bool copy_link(int parent, int source_parent, const char *source_name)
{
    char target[PATH_MAX] = "";
    return readlinkat(source_parent, source_name, target, sizeof target - 1) > 0 &&
           symlinkat(target, parent, TEMPORARY) == 0;
}

static bool make_directory(int parent, const char *name, mode_t mode)
{
    if (mkdirat(parent, name, mode) == 0)
        return true;
    AUTO_CLOSE int existing = errno == EEXIST ? open_directory(parent, name) : -1;
    return existing >= 0;
}

static bool copy_entry(int parent, const char *name, int source_parent, const char *source_name,
                       enum copy_style style)
{
    struct stat source;
    if (fstatat(source_parent, source_name, &source, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISDIR(source.st_mode))
        return make_directory(parent, name, (source.st_mode & 0777) | S_IRWXU);
    const struct timespec times[] = {source.st_atim, source.st_mtim};
    return (S_ISLNK(source.st_mode)
                ? copy_link(parent, source_parent, source_name)
                : copy_file(parent, mode_for(parent, name, &source, style), source_parent,
                            source_name, style == AS_SAVED ? times : NULL)) &&
           renameat(parent, TEMPORARY, parent, name) == 0;
}

bool replace_with_copy(int tree, const char *path, int source_tree, const char *source_path,
                       enum copy_style style, struct error *error)
{
    AUTO_CLOSE int parent = open_parent(tree, path);
    if (parent < 0)
        return fail_errno(error, "cannot write %s, whose directory is missing or a link", path);
    AUTO_CLOSE int source_parent = open_parent(source_tree, source_path);
    return (source_parent >= 0 &&
            copy_entry(parent, path_last(path), source_parent, path_last(source_path), style)) ||
           fail_errno(error, "cannot write %s", path);
}

bool replace_remove(int tree, const char *path, char kind, struct error *error)
{
    AUTO_CLOSE int parent = open_parent(tree, path);
    return kind == KIND_ABSENT ||
           unlinkat(parent, path_last(path), kind == KIND_DIRECTORY ? AT_REMOVEDIR : 0) == 0 ||
           errno == ENOTEMPTY || fail_errno(error, "cannot remove %s", path);
}

void replace_clean_up(int tree, const char *path)
{
    AUTO_CLOSE int parent = open_parent(tree, path);
    unlinkat(parent, TEMPORARY, 0);
}
