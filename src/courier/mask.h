/* Overwrites echoes of secrets with asterisks, so that every length stays as it was.
 *
 * The end of a piece may be the start of an echo, so something must be held back. If that were
 * only what does match, a guest could have its own guesses reflected and read a secret off the
 * delays, letter by letter. So all that might be part of any token is held, up to a fixed reach.
 * A line, an event or a JSON object ends in something else, and is never delayed. */
#pragma once

#include "courier/vault.h"

enum {
    MASK_PREFIX_MIN = 4,
    NEAR_MISSES_MAX = 4,
};

struct mask {
    struct vault *vault;
    uint64_t secrets;         /* one bit for each */
    struct buffer raw, shown; /* the end of the text so far, before and after masking */
    size_t released;          /* of that */
    bool has_suspect;
    size_t suspect; /* where a pause found the start of a secret */
};

size_t mask_reach(const struct mask *mask);
/* For a text that is whole. It does not disturb a stream. */
void mask_whole(const struct mask *mask, uint8_t *bytes, size_t length);

/* These append to `out` what may be passed on. */
void mask_feed(struct mask *mask, const uint8_t *bytes, size_t length, struct buffer *out);
/* The sender is waiting: releases all but what really begins a secret, if that is MASK_PREFIX_MIN
 * bytes or more. Since that does tell something, it is done only until NEAR_MISSES_MAX such
 * beginnings have come to nothing; from then on a pause releases nothing. */
void mask_pause(struct mask *mask, struct buffer *out);
/* The text has ended. Another may follow. */
void mask_finish(struct mask *mask, struct buffer *out);
void mask_free(struct mask *mask);

static inline size_t mask_held(const struct mask *mask)
{
    return mask->raw.length - mask->released;
}
