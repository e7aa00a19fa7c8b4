#include "image/cpio.h"

#include "base/text.h"

static void append_padded(struct buffer *archive, const void *bytes, size_t length)
{
    if (length)
        buffer_append(archive, bytes, length);
    buffer_append(archive, "\0\0\0", -archive->length % 4);
}

void cpio_add(struct buffer *archive, const char *path, mode_t mode, const void *bytes,
              size_t length)
{
    /* Inode, mode, user, group, links, time, size, four device numbers, name size, checksum. */
    const size_t fields[] = {0, mode, 0, 0, 1, 0, length, 0, 0, 0, 0, strlen(path) + 1, 0};
    buffer_append(archive, "070701", 6);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char digits[9];
        INVARIANT(text_format(digits, sizeof digits, "%08zx", fields[i]));
        buffer_append(archive, digits, 8);
    }
    append_padded(archive, path, strlen(path) + 1);
    append_padded(archive, bytes, length);
}

void cpio_finish(struct buffer *archive)
{
    cpio_add(archive, "TRAILER!!!", 0, NULL, 0);
}
