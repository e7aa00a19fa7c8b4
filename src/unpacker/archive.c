#include "unpacker/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"

void archive_prepare(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    tzset();
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes)
{
    static uint8_t block[256 * KIB];
    (void)context;
    *bytes = block;
    ssize_t count = read(STDIN_FILENO, block, sizeof block);
    if (count < 0)
        archive_set_error(archive, errno, "%s", strerrordesc_np(errno));
    return count;
}

static la_ssize_t write_output(struct archive *archive, void *context, const void *bytes,
                               size_t length)
{
    (void)archive;
    (void)context;
    return write_all(STDOUT_FILENO, bytes, length) ? (la_ssize_t)length : -1;
}

static bool damaged(struct archive *in, struct error *error)
{
    const char *why = archive_error_string(in);
    return fail(error, "it is damaged or cut short (%s)", why ? why : "no detail");
}

/* Only the filters that are linked in: for others libarchive would start a program. */
static struct archive *open_input(int (*support_format)(struct archive *))
{
    struct archive *in = archive_read_new();
    archive_read_support_filter_gzip(in);
    archive_read_support_filter_xz(in);
    archive_read_support_filter_zstd(in);
    archive_read_support_filter_lz4(in);
    archive_read_support_filter_bzip2(in);
    support_format(in);
    return archive_read_open(in, NULL, NULL, read_input, NULL) == ARCHIVE_OK ? in : NULL;
}

/* To standard output if `out` is NULL. */
static bool copy_data(struct archive *in, struct archive *out, struct error *error)
{
    static uint8_t block[256 * KIB];
    for (la_ssize_t count; (count = archive_read_data(in, block, sizeof block)) != 0;) {
        if (count < 0)
            return damaged(in, error);
        if (out ? archive_write_data(out, block, (size_t)count) < 0
                : !write_all(STDOUT_FILENO, block, (size_t)count))
            return fail(error, "cannot pass the data on");
    }
    return true;
}

bool archive_decompress(struct error *error)
{
    struct archive_entry *entry;
    struct archive *in = open_input(archive_read_support_format_raw);
    if (!in || archive_read_next_header(in, &entry) != ARCHIVE_OK ||
        archive_filter_code(in, 0) == ARCHIVE_FILTER_NONE)
        return fail(error, "it is not compressed in a known way");
    return copy_data(in, NULL, error);
}

static bool clean_entry_path(const char *path, char out[PATH_MAX], struct error *error)
{
    if (!path)
        return fail(error, "an entry has no usable name");
    return path_clean(path, out) ||
           fail(error, "the path %s leaves the root, or is too long", path);
}

static bool copy_entry(struct archive *in, struct archive_entry *entry, struct archive *out,
                       char path[PATH_MAX], struct error *error)
{
    char target[PATH_MAX];
    const char *hard_link = archive_entry_hardlink(entry);
    if (!clean_entry_path(archive_entry_pathname(entry), path, error) ||
        (hard_link && !clean_entry_path(hard_link, target, error)))
        return false;
    if (text_equal(path, ".") || archive_entry_filetype(entry) == AE_IFSOCK)
        return true;
    archive_entry_copy_pathname(entry, path);
    if (hard_link)
        archive_entry_copy_hardlink(entry, target);
    /* Names would be looked up on the host, and squashfs finds holes by itself. */
    archive_entry_copy_uname(entry, NULL);
    archive_entry_copy_gname(entry, NULL);
    archive_entry_sparse_clear(entry);
    archive_entry_acl_clear(entry);
    if (archive_write_header(out, entry) < ARCHIVE_WARN)
        return fail(error, "cannot pass %s on", path);
    return copy_data(in, out, error);
}

bool archive_clean_root(struct error *error)
{
    struct archive *in = open_input(archive_read_support_format_tar), *out = archive_write_new();
    if (!in)
        return fail(error, "it is not a tar archive; make one with mmdebstrap or `docker export`");
    archive_write_set_format_pax_restricted(out);
    archive_write_set_options(out, "hdrcharset=BINARY,xattrheader=SCHILY");
    archive_write_open(out, NULL, NULL, write_output, NULL);
    bool has_manifest = false, has_system = false, has_files = false;
    for (;;) {
        struct archive_entry *entry;
        char path[PATH_MAX];
        int outcome = archive_read_next_header(in, &entry);
        if (outcome == ARCHIVE_EOF)
            break;
        if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN)
            return damaged(in, error);
        if (!copy_entry(in, entry, out, path, error))
            return false;
        has_manifest |= text_equal(path, "manifest.json") || text_equal(path, "oci-layout");
        has_system |= path_within(path, "bin") || path_within(path, "usr");
        has_files |= archive_entry_filetype(entry) == AE_IFREG;
    }
    if (has_manifest && !has_system)
        return fail(error, "it holds layers, not a root file system; use `docker export` instead");
    if (!has_files)
        return fail(error, "it holds no files");
    return archive_write_close(out) == ARCHIVE_OK || fail(error, "cannot pass the data on");
}
