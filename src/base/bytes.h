/* The bounded reader and writer through which foreign bytes are parsed and built.
 * Failure sticks: a read past the end gives zeros, and one check at the end finds it. */
#pragma once

#include <string.h>

#include "base/base.h"

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_of(const void *bytes, size_t length)
{
    return (struct reader){.at = bytes, .left = length};
}

/* Returns NULL if fewer than `length` bytes are left. */
static inline const uint8_t *take(struct reader *in, size_t length)
{
    if (in->failed || length > in->left) {
        in->failed = true;
        in->left = 0;
        return NULL;
    }
    const uint8_t *bytes = in->at;
    in->at += length;
    in->left -= length;
    return bytes;
}

static inline void take_copy(struct reader *in, void *out, size_t length)
{
    const uint8_t *bytes = take(in, length);
    if (bytes)
        memcpy(out, bytes, length);
    else
        memset(out, 0, length);
}

static inline uint64_t take_big_endian(struct reader *in, size_t width)
{
    const uint8_t *bytes = take(in, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t take_little_endian(struct reader *in, size_t width)
{
    const uint8_t *bytes = take(in, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

#define take_u8(in) ((uint8_t)take_big_endian(in, 1))
#define take_be16(in) ((uint16_t)take_big_endian(in, 2))
#define take_be32(in) ((uint32_t)take_big_endian(in, 4))
#define take_be64(in) take_big_endian(in, 8)
#define take_le16(in) ((uint16_t)take_little_endian(in, 2))
#define take_le32(in) ((uint32_t)take_little_endian(in, 4))
#define take_le64(in) take_little_endian(in, 8)

/* Takes `length` bytes as a string. Fails on a NUL among them, or if they do not fit. */
static inline void take_string(struct reader *in, size_t length, char *out, size_t capacity)
{
    const uint8_t *bytes = take(in, length);
    if (!bytes || length >= capacity || memchr(bytes, 0, length)) {
        in->failed = true;
        length = 0;
    } else {
        memcpy(out, bytes, length);
    }
    out[length] = '\0';
}

/* True if every read succeeded and nothing is left over. */
MUST_CHECK static inline bool reader_finished(const struct reader *in)
{
    return !in->failed && in->left == 0;
}

/* What we build has a size that we know, so overflowing a writer is our own bug. */
struct writer {
    uint8_t *start;
    size_t used, capacity;
};

static inline struct writer writer_of(void *bytes, size_t capacity)
{
    return (struct writer){.start = bytes, .capacity = capacity};
}

static inline uint8_t *put_space(struct writer *out, size_t length)
{
    INVARIANT(length <= out->capacity - out->used);
    out->used += length;
    return out->start + out->used - length;
}

static inline void put_bytes(struct writer *out, const void *bytes, size_t length)
{
    if (length)
        memcpy(put_space(out, length), bytes, length);
}

static inline void put_zeros(struct writer *out, size_t length)
{
    memset(put_space(out, length), 0, length);
}

static inline void put_big_endian(struct writer *out, uint64_t value, size_t width)
{
    uint8_t *bytes = put_space(out, width);
    for (size_t i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> (8 * (width - 1 - i)));
}

static inline void put_little_endian(struct writer *out, uint64_t value, size_t width)
{
    uint8_t *bytes = put_space(out, width);
    for (size_t i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

#define put_u8(out, value) put_big_endian(out, value, 1)
#define put_be16(out, value) put_big_endian(out, value, 2)
#define put_be32(out, value) put_big_endian(out, value, 4)
#define put_be64(out, value) put_big_endian(out, value, 8)
#define put_le16(out, value) put_little_endian(out, value, 2)
#define put_le32(out, value) put_little_endian(out, value, 4)
#define put_le64(out, value) put_little_endian(out, value, 8)
