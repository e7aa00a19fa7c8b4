/* One description of a message serves both to write and to read it, so the two cannot disagree. */
#pragma once

#include "base/bytes.h"

/* Exactly one of the two is set. */
struct codec {
    struct reader *in;
    struct writer *out;
};

static inline uint64_t codec_pass(struct codec *codec, uint64_t value, size_t width)
{
    if (codec->out)
        put_little_endian(codec->out, value, width);
    return codec->in ? take_little_endian(codec->in, width) : value;
}

#define codec_number(codec, field) \
    (*(field) = (__typeof__(*(field)))codec_pass(codec, *(field), sizeof *(field)))

static inline void codec_require(struct codec *codec, bool condition)
{
    if (codec->in)
        codec->in->failed |= !condition;
    else
        INVARIANT(condition);
}

/* One byte, below `count`. */
static inline void codec_choice(struct codec *codec, uint8_t *field, unsigned count)
{
    codec_number(codec, field);
    codec_require(codec, *field < count);
}

static inline void codec_flag(struct codec *codec, bool *field)
{
    uint8_t value = *field;
    codec_choice(codec, &value, 2);
    *field = value;
}

static inline void codec_bytes(struct codec *codec, void *bytes, size_t length)
{
    if (codec->in)
        take_copy(codec->in, bytes, length);
    if (codec->out)
        put_bytes(codec->out, bytes, length);
}

static inline void codec_text(struct codec *codec, char *text, size_t capacity)
{
    uint16_t length = codec->in ? 0 : (uint16_t)strlen(text);
    codec_number(codec, &length);
    if (codec->in)
        take_string(codec->in, length, text, capacity);
    if (codec->out)
        put_bytes(codec->out, text, length);
}
