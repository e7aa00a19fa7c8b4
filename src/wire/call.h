/* A call: one request of `serve` or `mcp`, which init carries out, over a tunnel of its own.
 *
 * Both sides send records, each a 32-bit length and its bytes. The host's first has words that each
 * end with NUL: the verb, the user, the directory, and the verb's own. The guest's first has an
 * HTTP status. The rest are bodies, which an empty record ends; a verb without a body gets none.
 *
 * `serve` reads only the lengths and the status. The guest's body goes to the client unread. */
#pragma once

#include "base/buffer.h"

enum {
    CALL_RECORD_MAX = 256 * KIB,
    CALL_WORDS_MAX = 8 * MIB,
};

MUST_CHECK bool call_write_record(int fd, const void *bytes, size_t length);
/* Replaces what `out` holds. False if it is longer than `limit` or does not all come. */
MUST_CHECK bool call_read_record(int fd, size_t limit, struct buffer *out);
void call_append_record(struct buffer *out, const void *bytes, size_t length);
