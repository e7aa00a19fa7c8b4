/* Conversions from standard input to standard output, through libarchive. */
#pragma once

#include "base/error.h"

/* Loads what libarchive would otherwise open files for. Call it before the jail. */
void archive_prepare(void);
/* Undoes gzip, xz, zstd, lz4 or bzip2. */
MUST_CHECK bool archive_decompress(struct error *error);
/* A root file system's tar, however compressed, as a plain tar with clean relative paths. */
MUST_CHECK bool archive_clean_root(struct error *error);
