#include "image/debian/mirror.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/download.h"
#include "base/process.h"
#include "base/units.h"

#define LISTED_SIZE_MAX (256 * MIB)

static bool download_file(const char *url, const char *path, uint64_t size_max, struct error *error)
{
    char program[PATH_MAX], limit[24], line[sizeof error->text];
    AUTO_CLOSE int words_in = -1, words_out = -1;
    if (!own_program("bulkhead-download", program, error))
        return false;
    if (!make_pipe(&words_in, &words_out))
        return fail_errno(error, "cannot make a pipe");
    text_format(limit, sizeof limit, "%ju", (uintmax_t)size_max);
    const char *label = text_ends_with(url, ".deb") ? "package" : "index";
    const int fds[] = {-1, words_out, notices_are_shown() ? STDERR_FILENO : -1};
    const struct spawn spawn = {.argv = (const char *[]){program, label, url, path, limit, NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds)};
    struct child child;
    if (!child_spawn(&spawn, &child, error))
        return false;
    close_fd(&words_out);
    struct tail words = {0};
    while (tail_read(&words, words_in))
        continue;
    if (child_wait(&child))
        return true;
    if (WIFEXITED(child.status) && WEXITSTATUS(child.status) == DOWNLOAD_ABSENT)
        return fail_as(ERROR_NOT_FOUND, error, "there is no %s", url);
    if (!*tail_line(&words, "", line, sizeof line))
        text_format(line, sizeof line, "the download was ended");
    return fail(error, "%s: %s", url, line);
}

static bool copy_file(const char *from, const char *to, uint64_t size_max, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!may_exist(AT_FDCWD, from))
        return fail_as(ERROR_NOT_FOUND, error, "there is no %s", from);
    return read_file(from, size_max, &bytes, error) &&
           write_file(to, buffer_bytes(&bytes), bytes.length, 0644, error);
}

bool mirror_fetch(const struct mirror *mirror, const char *path, uint64_t size_max,
                  char copied[PATH_MAX], struct error *error)
{
    char source[PATH_MAX], parent[PATH_MAX];
    if (!path_join(source, mirror->place, path, error) ||
        !path_join(copied, mirror->copy, path, error))
        return false;
    text_format(parent, sizeof parent, "%s", copied);
    path_to_parent(parent);
    if (!make_directories(parent, 0755, error))
        return false;
    bool is_url = text_starts_with(source, "https://") || text_starts_with(source, "http://");
    if ((is_url ? download_file : copy_file)(source, copied, size_max, error))
        return true;
    unlink(copied);
    return false;
}

bool mirror_fetch_listed(const struct mirror *mirror, const struct listed_file *file,
                         char copied[PATH_MAX], struct error *error)
{
    struct digest digest;
    if (file->size > LISTED_SIZE_MAX)
        return fail(error, "%s/%s is larger than %s", mirror->place, file->path,
                    format_size(LISTED_SIZE_MAX).text);
    if (!path_join(copied, mirror->copy, file->path, error) ||
        (!path_exists(copied) && !mirror_fetch(mirror, file->path, file->size, copied, error)))
        return false;
    AUTO_CLOSE int fd = open(copied, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !digest_of_file(fd, &digest))
        return fail_errno(error, "cannot read %s", copied);
    return text_equal(digest.hex, file->digest.hex) ||
           fail_as(ERROR_DAMAGED, error, "%s/%s is not the file that the archive's index describes",
                   mirror->place, file->path);
}
