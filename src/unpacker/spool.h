/* A scratch file for what cannot be read where it lies: pipes, compressed tars and sparse files.
 * It also keeps the account that stops archive bombs. */
#pragma once

#include "unpacker/extent.h"

struct spool {
    int fd;
    uint64_t used;
    uint64_t allowance;        /* what any archive may unpack to, however small */
    uint64_t packed, unpacked; /* bytes of input, and bytes that they came to */
};

/* The whole input, a file or a pipe, as a plain tar. */
MUST_CHECK bool spool_take_input(struct spool *spool, int fd, struct extent *tar,
                                 struct error *error);
/* A plain tar stays where it is. */
MUST_CHECK bool spool_take_tar(struct spool *spool, struct extent packed, struct extent *tar,
                               struct error *error);
/* The current entry of a tar, of `size` bytes with its holes. */
MUST_CHECK bool spool_take_sparse(struct spool *spool, struct archive *in, uint64_t size,
                                  struct extent *data, struct error *error);
/* Starts the account again, once the input has proved to be only the wrapping of layers. */
void spool_forgive(struct spool *spool);
