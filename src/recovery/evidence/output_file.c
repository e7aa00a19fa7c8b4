#include "recovery/evidence/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool check_unused(const char *path, struct error *error)
{
    return lstat(path, &(struct stat){0}) < 0 ||
           fail(error, "%s exists, and evidence replaces nothing; choose another name", path);
}

bool output_file_open(struct output_file *file, const char *path, struct error *error)
{
    *file = (struct output_file){.fd = -1, .label = "the output"};
    if (text_equal(path, "-")) {
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return !isatty(file->fd) ||
               fail(error, "a bundle is not for a terminal; pipe it, or name a file");
    }
    file->path = file->label = path;
    if (!check_unused(path, error) ||
        !path_join(file->directory, *path == '/' ? "" : ".", path, error))
        return false;
    path_to_parent(file->directory);
    file->fd = open(file->directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file->fd < 0 && errno == EOPNOTSUPP &&
        text_format(file->partial, sizeof file->partial, "%s.partial-XXXXXX", path))
        file->fd = mkostemp(file->partial, O_CLOEXEC);
    return file->fd >= 0 || fail_errno(error, "cannot write %s", path);
}

bool output_file_commit(struct output_file *file, struct error *error)
{
    char own[32];
    if (fsync(file->fd) < 0 && errno != EINVAL)
        return fail_errno(error, "cannot write %s", file->label);
    if (!file->path)
        return true;
    if (!check_unused(file->path, error))
        return false;
    text_format(own, sizeof own, "/proc/self/fd/%d", file->fd);
    if ((*file->partial ? rename(file->partial, file->path)
                        : linkat(AT_FDCWD, own, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW)) < 0)
        return fail_errno(error, "cannot write %s", file->path);
    file->partial[0] = '\0';
    AUTO_CLOSE int directory = open(file->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 || fsync(directory) == 0 || errno == EINVAL ||
           fail_errno(error, "cannot write %s", file->path);
}

void output_file_close(struct output_file *file)
{
    if (*file->partial && file->fd >= 0)
        unlink(file->partial);
    close_fd(&file->fd);
}
