#include "unpacker/package.h"

#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/units.h"
#include "unpacker/archive.h"

static la_ssize_t read_member(struct archive *inner, void *outer, const void **bytes)
{
    static uint8_t block[64 * KIB];
    *bytes = block;
    la_ssize_t count = archive_read_data(outer, block, sizeof block);
    if (count < 0)
        archive_copy_error(inner, outer);
    return count;
}

static bool find_data(struct archive *outer, const int *in, struct error *error)
{
    struct archive_entry *member;
    archive_read_support_format_ar(outer);
    if (archive_open_descriptor(outer, in))
        while (archive_read_next_header(outer, &member) == ARCHIVE_OK) {
            const char *name = archive_entry_pathname(member);
            if (name && text_starts_with(name, "data.tar"))
                return true;
        }
    return fail(error, "it is not a whole Debian package; fetch it again");
}

static int create_file(int top, const char *name, struct error *error)
{
    char path[PATH_MAX], *rest = path;
    AUTO_CLOSE int directory = open_directory(top, ".");
    size_t depth = 0;
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (depth > PACKAGE_DEPTH_MAX || !path_clean(name, path)) {
        error_set(error, "its file '%s' lies outside it, or more than %d levels deep", name,
                  PACKAGE_DEPTH_MAX);
        return -1;
    }
    while (strchr(rest, '/') && directory >= 0) {
        const char *part = strsep(&rest, "/");
        AUTO_CLOSE int parent = take_fd(&directory);
        if (mkdirat(parent, part, 0755) == 0 || errno == EEXIST)
            directory = open_directory(parent, part);
    }
    int fd =
        directory < 0 ? -1 : openat(directory, rest, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        error_set_errno(error, "cannot write %s", name);
    return fd;
}

static bool write_entry(struct archive *in, const char *name, int directory, uint64_t *total,
                        struct error *error)
{
    static uint8_t block[256 * KIB];
    AUTO_CLOSE int fd = create_file(directory, name, error);
    if (fd < 0)
        return false;
    for (la_ssize_t count; (count = archive_read_data(in, block, sizeof block)) != 0;) {
        if (count < 0)
            return archive_damaged(in, error);
        if ((*total += (uint64_t)count) > PACKAGE_SIZE_MAX)
            return fail(error, "it unpacks to more than %s", format_size(PACKAGE_SIZE_MAX).text);
        if (!write_all(fd, block, (size_t)count))
            return fail_errno(error, "cannot write %s", name);
    }
    return true;
}

bool package_unpack(int in, int directory, struct error *error)
{
    AUTO_ARCHIVE struct archive *outer = archive_read_new();
    AUTO_ARCHIVE struct archive *inner = archive_new_tar_reader();
    struct archive_entry *entry;
    uint64_t total = 0;
    archive_support_filters(inner);
    if (!find_data(outer, &in, error))
        return false;
    if (archive_read_open(inner, outer, NULL, read_member, NULL) != ARCHIVE_OK)
        return archive_damaged(inner, error);
    for (size_t count = 0;; count++) {
        int status = archive_read_next_header(inner, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        if (status != ARCHIVE_OK || !archive_entry_pathname(entry))
            return archive_damaged(inner, error);
        if (count == PACKAGE_FILES_MAX)
            return fail(error, "it has more than %d files", PACKAGE_FILES_MAX);
        if (archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry) &&
            !write_entry(inner, archive_entry_pathname(entry), directory, &total, error))
            return false;
    }
}
