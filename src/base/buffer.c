#include "base/buffer.h"

#include <string.h>

uint8_t *buffer_reserve(struct buffer *buffer, size_t length)
{
    size_t needed = buffer->length + length;
    if (!buffer->storage || buffer->start + needed > buffer->capacity) {
        if (buffer->storage)
            memmove(buffer->storage, buffer->storage + buffer->start, buffer->length);
        buffer->start = 0;
        /* Spare room keeps the move above rare. */
        if (!buffer->storage || needed > buffer->capacity / 2) {
            buffer->capacity = 2 * needed;
            buffer->storage = reallocate(buffer->storage, buffer->capacity, 1);
        }
    }
    return buffer->storage + buffer->start + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    memcpy(buffer_reserve(buffer, length), bytes, length);
    buffer->length += length;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    INVARIANT(length <= buffer->length);
    buffer->length -= length;
    buffer->start = buffer->length ? buffer->start + length : 0;
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (char *)buffer->storage + buffer->start;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->storage);
    *buffer = (struct buffer){0};
}
