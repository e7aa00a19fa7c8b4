/* A run of bytes in a file: an archive, a layer in it, or a file in that. */
#pragma once

#include "unpacker/archive.h"

enum {
    TAR_BLOCK = 512,
    READ_SIZE = 256 * KIB
};

struct extent {
    int fd;
    uint64_t start, size;
};

/* `at` counts from the extent's start, and the bytes must lie within it. */
MUST_CHECK bool extent_read(struct extent extent, uint64_t at, void *bytes, size_t length,
                            struct error *error);
/* `digest` is "sha256:" and the hexadecimal digits. */
MUST_CHECK bool extent_verify(struct extent extent, const char *digest, struct error *error);

/* Gives an extent to libarchive, and must outlive the reading. */
struct feed {
    struct extent extent;
    uint64_t at;
    size_t read_size; /* small where only headers are wanted */
    uint8_t block[READ_SIZE];
};

MUST_CHECK bool feed_open(struct feed *feed, struct archive *in);
