/* A layer that takes a guest's writes, so that the disk beneath it is only read. */
#pragma once

#include "base/error.h"

/* Above the largest journal of ext4, which is all that a reader writes. */
#define TOP_LAYER_MAX (2 * GIB)

/* For a disk of that size. Returns a file with no name, or -1. */
int top_layer_create(uint64_t disk_size, struct error *error);
/* The same in a file that is empty. Sets errno. */
MUST_CHECK bool top_layer_write(int fd, uint64_t disk_size);
/* The most that one can grow to, with its tables. */
static inline uint64_t top_layer_size_max(uint64_t disk_size)
{
    return disk_size + disk_size / 256 + 16 * MIB;
}
