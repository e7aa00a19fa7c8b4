/* Puts secrets in the place of their placeholders, in the fields of one request. */
#pragma once

#include "courier/conversation.h"

/* Zeroed at the start of a request. All are by secret, as in the vault. */
struct placeholders {
    uint64_t replaced;
    uint8_t headers_used[SECRETS_MAX];     /* a bit for each of its own, which gets it once */
    const char *misplaced_in[SECRETS_MAX]; /* the name of another header that had it */
};

/* Appends `field` to `out`, unless one of that name is imposed. Only for a server that was
 * verified. */
void placeholders_add_field(struct placeholders *placeholders,
                            const struct conversation *conversation, struct field field,
                            struct buffer *out);
/* Appends those, likewise. */
void placeholders_add_imposed(struct placeholders *placeholders,
                              const struct conversation *conversation, struct buffer *out);
