/* The one form of tar that a bundle has: POSIX, with GNU's sparse format 1.0. Since there is only
 * one way to write a member's headers, `verify` can notice a changed bit in them, which a forgiving
 * reader such as libarchive would pass over. */
#pragma once

#include "base/buffer.h"

enum {
    TAR_BLOCK_SIZE = 512,
    TAR_NAME_SIZE = 101,
    TAR_END_SIZE = 2 * TAR_BLOCK_SIZE
};

struct tar_member {
    char name[TAR_NAME_SIZE];
    uint64_t time;
    uint64_t size;        /* once it is unpacked */
    uint64_t stored_size; /* the same, unless it is sparse */
    bool is_sparse;
};

static inline size_t tar_padding(uint64_t size)
{
    return -size % TAR_BLOCK_SIZE;
}

void tar_put_headers(const struct tar_member *member, struct buffer *out);

/* Fills in what one header block says. False if its checksum or a number is wrong. */
MUST_CHECK bool tar_read_header(const uint8_t block[TAR_BLOCK_SIZE], struct tar_member *member,
                                bool *is_extension);
/* Applies the text of an extension to the member that follows it. */
void tar_read_extension(const char *text, struct tar_member *member);
