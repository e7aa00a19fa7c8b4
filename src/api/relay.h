/* Passes the request in hand to a socket, and its answer back. A proxy in front of us may put
 * anyone's request on the same connection next, so the client's connection ends there. */
#pragma once

#include "api/connection.h"

struct relay {
    struct connection *connection;
    int upstream;
    struct buffer unsent; /* it may answer before it has read all */
    /* Gets the answer, piece by piece, and returns whether it wants more. NULL passes it on unread.
     */
    bool (*take_answer)(struct relay *relay, const uint8_t *bytes, size_t length);
    bool has_answered;
};

/* With the head in `unsent`, which it frees. */
void relay_run(struct relay *relay);
