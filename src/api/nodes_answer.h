/* A node's answer, on its way through the front. A node is trusted no further than a guest, so the
 * front writes the head itself, and checks whatever would send a client to another place. */
#pragma once

#include "api/relay.h"

struct nodes_answer {
    struct relay relay;
    /* If set, the body is JSON of the control plane, for that task; otherwise it goes on unread. */
    const char *scope;
    const char *domain;     /* what a sandbox's is */
    const char *upload_url; /* how every URL must begin */

    struct buffer received;
    size_t scanned, body_size;
    uint16_t status; /* once the head has come */
};

/* For the relay's `take_answer`. */
bool nodes_answer_take(struct relay *relay, const uint8_t *bytes, size_t length);
/* Tells the client if there was no usable one. */
void nodes_answer_finish(struct nodes_answer *answer);
