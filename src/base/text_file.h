/* Text files as editors, shells and spreadsheets save them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Reads a file or a pipe as UTF-8 without a byte-order mark. UTF-16 is converted. */
MUST_CHECK bool text_file_read(const char *path, size_t limit, struct buffer *out,
                               struct error *error);
/* The same for bytes that are at hand. */
MUST_CHECK bool text_decode(struct buffer *text, struct error *error);
/* What is not UTF-8 is taken for Windows-1252, in which spreadsheets save CSV. */
MUST_CHECK bool text_decode_legacy(struct buffer *text, struct error *error);
