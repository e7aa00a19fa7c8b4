/* Reads the stream of tree.h piece by piece, checks each piece, and keeps to the limits. */
#pragma once

#include <limits.h>

#include "base/bytes.h"
#include "wire/tree.h"

/* Zeroed but for the first three. */
struct tree_reader {
    int in;
    uint64_t size_max;
    struct error *error;
    uint8_t bytes[4 * TREE_CHUNK_MAX];
    size_t start, end;
    uint64_t size, entries;
};

struct tree_item {
    enum tree_kind kind; /* TREE_LEAVE has none of the rest */
    char name[NAME_MAX + 1];
    mode_t mode;
    struct timespec time;
};

/* `depth` is the number of directories that have been entered. */
MUST_CHECK bool tree_read_item(struct tree_reader *reader, size_t depth, struct tree_item *item);
/* Of a file. It is valid until the next call, and empty at the file's end. */
MUST_CHECK bool tree_read_chunk(struct tree_reader *reader, struct reader *chunk);
MUST_CHECK bool tree_read_link(struct tree_reader *reader, char target[PATH_MAX]);

/* As tree_unpack_to(), for one of several trees in a row. */
MUST_CHECK bool tree_unpack_next(struct tree_reader *reader, const struct tree_target *target);
