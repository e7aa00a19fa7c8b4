#pragma once

#include "base/bytes.h"

/* libFuzzer's entry point. `replay.c` calls it too. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A piece of the input, after its 16-bit length; shorter if the input ends. */
static inline struct reader take_piece(struct reader *in)
{
    size_t wanted = take_le16(in), length = MIN(wanted, in->left);
    return reader_of(in->failed ? in->at : take(in, length), length);
}
