/* SHA-256, as lower-case hexadecimal. */
#pragma once

#include "base/base.h"

struct digest {
    char hex[65];
};

struct digest digest_of(const void *bytes, size_t length);
/* Of the whole file, wherever its offset is. Sets errno. */
MUST_CHECK bool digest_of_file(int fd, struct digest *out);
/* Of a file's identity, size and time of change, not of its contents: a cache key. Sets errno. */
MUST_CHECK bool digest_of_identity(const char *path, const char *salt, struct digest *out);
