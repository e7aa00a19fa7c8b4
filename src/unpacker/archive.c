#include "unpacker/archive.h"

#include <errno.h>
#include <jansson.h>
#include <locale.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"

void archive_prepare(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    tzset();
    json_object_seed(0);
}

/* Only the filters that are linked in: for others libarchive would start a program. */
void archive_support_filters(struct archive *in)
{
    archive_read_support_filter_gzip(in);
    archive_read_support_filter_xz(in);
    archive_read_support_filter_zstd(in);
    archive_read_support_filter_lz4(in);
    archive_read_support_filter_bzip2(in);
}

struct archive *archive_new_decompressor(void)
{
    struct archive *in = archive_read_new();
    archive_support_filters(in);
    archive_read_support_format_raw(in);
    archive_read_support_format_empty(in);
    return in;
}

struct archive *archive_new_tar_reader(void)
{
    struct archive *in = archive_read_new();
    archive_read_support_format_tar(in);
    return in;
}

void archive_release(struct archive **archive)
{
    archive_read_free(*archive);
}

bool archive_damaged(struct archive *in, struct error *error)
{
    const char *why = archive_error_string(in);
    return fail(error, "it is damaged or cut short (%s); fetch or make it again",
                why ? why : "no detail");
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes)
{
    static uint8_t block[256 * KIB];
    *bytes = block;
    ssize_t count = read(*(const int *)context, block, sizeof block);
    if (count < 0)
        archive_set_error(archive, errno, "%s", strerrordesc_np(errno));
    return count;
}

bool archive_open_descriptor(struct archive *in, const int *fd)
{
    return archive_read_open(in, (void *)fd, NULL, read_input, NULL) == ARCHIVE_OK;
}

bool archive_decompress(struct error *error)
{
    static uint8_t block[256 * KIB];
    struct archive_entry *entry;
    AUTO_ARCHIVE struct archive *in = archive_new_decompressor();
    static const int input = STDIN_FILENO;
    if (!archive_open_descriptor(in, &input) ||
        archive_read_next_header(in, &entry) != ARCHIVE_OK ||
        archive_filter_code(in, 0) == ARCHIVE_FILTER_NONE)
        return fail(error, "it is not compressed in a known way");
    for (la_ssize_t count; (count = archive_read_data(in, block, sizeof block)) != 0;) {
        if (count < 0)
            return archive_damaged(in, error);
        if (!write_all(STDOUT_FILENO, block, (size_t)count))
            return fail(error, "cannot pass the data on");
    }
    return true;
}
