/* Reading through libarchive. */
#pragma once

#include <archive.h>

#include "base/error.h"

/* Loads what the libraries would otherwise open files for. Call it before the jail. */
void archive_prepare(void);

/* Undoes gzip, xz, zstd, lz4 or bzip2, and gives the bytes as one entry. Yet to be opened. */
struct archive *archive_new_decompressor(void);
/* Reads plain tar. Yet to be opened. */
struct archive *archive_new_tar_reader(void);
void archive_release(struct archive **archive);
#define AUTO_ARCHIVE __attribute__((cleanup(archive_release)))
/* Sets the error and returns false. */
bool archive_damaged(struct archive *in, struct error *error);

/* From standard input to standard output. */
MUST_CHECK bool archive_decompress(struct error *error);
