/* Reading through libarchive. */
#pragma once

#include <archive.h>

#include "base/error.h"

/* Loads what the libraries would otherwise open files for. Call it before the jail. */
void archive_prepare(void);

/* Lets it undo gzip, xz, zstd, lz4 or bzip2. */
void archive_support_filters(struct archive *in);
/* Undoes those, and gives the bytes as one entry. Yet to be opened. */
struct archive *archive_new_decompressor(void);
/* Reads plain tar. Yet to be opened. */
struct archive *archive_new_tar_reader(void);
/* With no call but read(). `fd` must outlast the archive. */
MUST_CHECK bool archive_open_descriptor(struct archive *in, const int *fd);
void archive_release(struct archive **archive);
#define AUTO_ARCHIVE __attribute__((cleanup(archive_release)))
/* Sets the error and returns false. */
bool archive_damaged(struct archive *in, struct error *error);

/* From standard input to standard output. */
MUST_CHECK bool archive_decompress(struct error *error);
