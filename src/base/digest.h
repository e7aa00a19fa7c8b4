/* SHA-256, as lower-case hexadecimal. */
#pragma once

#include <openssl/sha.h>

#include "base/base.h"

struct digest {
    char hex[65];
};

struct digest digest_of(const void *bytes, size_t length);
/* For bytes that come in pieces. A zeroed one is ready, and so is one that was finished. */
struct digester {
    SHA256_CTX state;
    bool has_begun;
};

void digester_add(struct digester *digester, const void *bytes, size_t length);
struct digest digester_finish(struct digester *digester);

/* Of the whole file, wherever its offset is. Sets errno. */
MUST_CHECK bool digest_of_file(int fd, struct digest *out);
/* Of a file's identity, size and time of change, not of its contents: a cache key. Sets errno. */
MUST_CHECK bool digest_of_identity(const char *path, const char *salt, struct digest *out);
