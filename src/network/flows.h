/* What the gate asks for: names, and a socket for each of the guest's flows. */
#pragma once

#include "network/dial.h"

struct flows {
    struct dialer *dialer;
    /* `fd` is -1, or a flow's that stays ours, or a lookup's that does not. */
    void (*answer)(struct flows *flows, const struct gate_message *answer, int fd);
    /* These may be NULL if nothing is inspected. The second owns `fd`. */
    bool (*is_inspected)(struct flows *flows, const struct destination *to);
    bool (*inspect)(struct flows *flows, int fd, struct dial *dial);
    struct gate_flow *slots[FLOWS_MAX];
    uint64_t open;
};

/* These return false if no honest gate would have asked. */
MUST_CHECK bool flows_look_up(struct flows *flows, const struct gate_message *lookup);
MUST_CHECK bool flows_dial(struct flows *flows, const struct gate_message *dial);
MUST_CHECK bool flows_hang_up(struct flows *flows, const struct gate_message *close);
MUST_CHECK bool flows_keep_alive(struct flows *flows, const struct gate_message *probe);

/* The connected socket of a flow, or -1 if it has gone meanwhile. */
int flows_socket(const struct flows *flows, uint32_t id);
/* Resets and forgets every flow. */
void flows_abort_all(struct flows *flows);
