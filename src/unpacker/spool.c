#include "unpacker/spool.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "unpacker/limits.h"

static bool affordable(const struct spool *spool, uint64_t size, struct error *error)
{
    if (size > IMAGE_SIZE_MAX - spool->unpacked)
        return fail(error, "it unpacks to more than %s; use a smaller image",
                    format_size(IMAGE_SIZE_MAX).text);
    if (spool->unpacked + size > spool->allowance + EXPANSION_MAX * spool->packed)
        return fail(error,
                    "it unpacks to over %d times its size, like an archive bomb; if you trust "
                    "it, import it without compression or sparse files",
                    EXPANSION_MAX);
    return true;
}

static bool charge(struct spool *spool, uint64_t size, struct error *error)
{
    if (!affordable(spool, size, error))
        return false;
    spool->unpacked += size;
    return true;
}

void spool_forgive(struct spool *spool)
{
    spool->unpacked = 0;
}

/* Zeros become a hole, but for the last, which gives the file its length. */
static bool append(struct spool *spool, const uint8_t *bytes, size_t length, struct error *error)
{
    if (!charge(spool, length, error))
        return false;
    bool is_zeros = bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
    for (size_t done = is_zeros ? length - 1 : 0; done < length;) {
        ssize_t count = pwrite(spool->fd, bytes + done, length - done, (off_t)(spool->used + done));
        if (count <= 0)
            return fail_errno(error, "cannot write in the image store");
        done += (size_t)count;
    }
    spool->used += length;
    return true;
}

static bool begins_tar(const uint8_t *bytes, size_t length)
{
    AUTO_ARCHIVE struct archive *in = archive_new_tar_reader();
    return archive_read_open_memory(in, bytes, length) == ARCHIVE_OK;
}

static bool not_a_tar(struct error *error)
{
    return fail(error, "it is not a tar archive; make one with `docker save`, `docker export` or "
                       "mmdebstrap");
}

static bool take_entry(struct spool *spool, struct archive *in, bool is_tar, struct extent *out,
                       struct error *error)
{
    static uint8_t block[READ_SIZE];
    *out = (struct extent){spool->fd, spool->used, 0};
    for (la_ssize_t count; (count = archive_read_data(in, block, sizeof block)) != 0;) {
        if (count < 0)
            return archive_damaged(in, error);
        if (is_tar && out->size == 0 && !begins_tar(block, (size_t)count))
            return not_a_tar(error);
        if (!append(spool, block, (size_t)count, error))
            return false;
        out->size += (size_t)count;
    }
    return true;
}

static bool decompress(struct spool *spool, struct archive *in, struct extent *tar,
                       struct error *error)
{
    struct archive_entry *entry;
    *tar = (struct extent){0};
    int outcome = archive_read_next_header(in, &entry);
    return outcome == ARCHIVE_OK ? take_entry(spool, in, true, tar, error)
                                 : outcome == ARCHIVE_EOF || archive_damaged(in, error);
}

bool spool_take_sparse(struct spool *spool, struct archive *in, uint64_t size, struct extent *data,
                       struct error *error)
{
    static const uint8_t zeros[READ_SIZE];
    if (!affordable(spool, size, error) || !take_entry(spool, in, false, data, error))
        return false;
    for (size_t length; data->size < size; data->size += length) {
        length = MIN(sizeof zeros, size - data->size);
        if (!append(spool, zeros, length, error))
            return false;
    }
    data->size = size;
    return true;
}

bool spool_take_tar(struct spool *spool, struct extent packed, struct extent *tar,
                    struct error *error)
{
    static struct feed feed;
    uint8_t first[TAR_BLOCK];
    size_t length = MIN(sizeof first, packed.size);
    if (!extent_read(packed, 0, first, length, error))
        return false;
    if (begins_tar(first, length)) {
        *tar = packed;
        return charge(spool, packed.size, error);
    }
    AUTO_ARCHIVE struct archive *in = archive_new_decompressor();
    feed.extent = packed;
    feed.read_size = READ_SIZE;
    return feed_open(&feed, in) ? decompress(spool, in, tar, error) : archive_damaged(in, error);
}

struct stream {
    int fd;
    struct spool *spool;
};

static la_ssize_t stream_read(struct archive *in, void *context, const void **bytes)
{
    static uint8_t block[READ_SIZE];
    const struct stream *stream = context;
    *bytes = block;
    ssize_t count = read(stream->fd, block, sizeof block);
    if (count < 0)
        archive_set_error(in, errno, "%s", strerrordesc_np(errno));
    else
        stream->spool->packed += (size_t)count;
    return count;
}

static bool take_stream(struct spool *spool, int fd, struct extent *tar, struct error *error)
{
    struct stream stream = {fd, spool};
    AUTO_ARCHIVE struct archive *in = archive_new_decompressor();
    return archive_read_open(in, &stream, NULL, stream_read, NULL) == ARCHIVE_OK
               ? decompress(spool, in, tar, error)
               : archive_damaged(in, error);
}

bool spool_take_input(struct spool *spool, int fd, struct extent *tar, struct error *error)
{
    off_t start = lseek(fd, 0, SEEK_CUR), end = lseek(fd, 0, SEEK_END);
    bool is_file = start >= 0 && end >= start;
    spool->packed = is_file ? (uint64_t)(end - start) : 0;
    const struct extent file = {fd, (uint64_t)start, spool->packed};
    if (!(is_file ? spool_take_tar(spool, file, tar, error) : take_stream(spool, fd, tar, error)))
        return false;
    return tar->size > 0 || not_a_tar(error);
}
