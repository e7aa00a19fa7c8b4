/* Files that are mostly holes: disks, and guests' memory. Failures leave their cause in errno. */
#pragma once

#include "base/base.h"

/* Against accidents only, and quick enough for every start. */
uint64_t quick_checksum(const uint64_t seeds[3], const uint8_t *bytes, size_t length);

/* Writes the data of `from` to the same places in `to`, which is then at least as long. */
MUST_CHECK bool sparse_copy(int from, int to);
/* The same for a hole and for zeros. */
MUST_CHECK bool sparse_checksum(int fd, uint64_t *sum);
/* A new file `name` in `directory`: a link to `fd` if `may_link` and that works, or else a copy. */
MUST_CHECK bool sparse_store(int fd, int directory, const char *name, bool may_link);
/* A file in memory with these bytes, or -1. */
int memory_file_of(const void *bytes, size_t length);
