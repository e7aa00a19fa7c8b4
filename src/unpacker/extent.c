#include "unpacker/extent.h"

#include <errno.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/text.h"

#define DIGEST_PREFIX "sha256:"

bool extent_read(struct extent extent, uint64_t at, void *bytes, size_t length, struct error *error)
{
    INVARIANT(at <= extent.size && length <= extent.size - at);
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(extent.fd, (uint8_t *)bytes + done, length - done,
                              (off_t)(extent.start + at + done));
        if (count < 0)
            return fail_errno(error, "cannot read it");
        if (count == 0)
            return fail(error, "it shrank while it was being read; try again");
        done += (size_t)count;
    }
    return true;
}

bool extent_verify(struct extent extent, const char *digest, struct error *error)
{
    static uint8_t block[READ_SIZE];
    struct digester digester = {0};
    if (!text_starts_with(digest, DIGEST_PREFIX))
        return fail(error, "its digest '%.80s' is not SHA-256; build the image again", digest);
    for (uint64_t at = 0; at < extent.size; at += sizeof block) {
        size_t length = MIN(sizeof block, extent.size - at);
        if (!extent_read(extent, at, block, length, error))
            return false;
        digester_add(&digester, block, length);
    }
    const struct digest found = digester_finish(&digester);
    return text_equal(found.hex, digest + strlen(DIGEST_PREFIX)) ||
           fail(error, "it does not match its digest %.80s; fetch it again", digest);
}

static la_ssize_t feed_read(struct archive *in, void *context, const void **bytes)
{
    struct feed *feed = context;
    struct error error;
    size_t length = MIN(feed->read_size, feed->extent.size - feed->at);
    if (!extent_read(feed->extent, feed->at, feed->block, length, &error)) {
        archive_set_error(in, EIO, "%s", error.text);
        return -1;
    }
    feed->at += length;
    *bytes = feed->block;
    return (la_ssize_t)length;
}

static la_int64_t feed_skip(struct archive *in, void *context, la_int64_t wanted)
{
    struct feed *feed = context;
    (void)in;
    uint64_t length = MIN((uint64_t)wanted, feed->extent.size - feed->at);
    feed->at += length;
    return (la_int64_t)length;
}

bool feed_open(struct feed *feed, struct archive *in)
{
    feed->at = 0;
    return archive_read_open2(in, feed, NULL, feed_read, feed_skip, NULL) == ARCHIVE_OK;
}
