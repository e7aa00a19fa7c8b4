/* A growing queue of bytes. Its owner bounds it. */
#pragma once

#include "base/base.h"

struct buffer {
    uint8_t *storage;
    size_t start, length, capacity;
};

static inline uint8_t *buffer_bytes(const struct buffer *buffer)
{
    return buffer->storage ? buffer->storage + buffer->start : NULL;
}

/* Room for `length` more bytes. Add what was put there to `length` afterwards. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t length);
void buffer_append(struct buffer *buffer, const void *bytes, size_t length);
void buffer_consume(struct buffer *buffer, size_t length);
/* The contents with a NUL after them. */
char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
