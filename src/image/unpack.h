/* Has the jailed unpacker open what a distribution ships. */
#pragma once

#include "base/files.h"

/* Undoes gzip, xz, zstd, lz4 or bzip2. */
MUST_CHECK bool unpack_bytes(const uint8_t *bytes, size_t length, struct buffer *out,
                             struct error *error);
/* The regular files of a .deb, into `root`, which is made if need be. */
MUST_CHECK bool unpack_package(const char *package, const char *root, struct error *error);
