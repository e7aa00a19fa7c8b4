/* Passes a guest's keep-alive on as one of the host's own, so that the guest's settings decide when
 * a silent server counts as gone, and every NAT on the way sees traffic. */
#pragma once

#include "network/dial.h"

struct keep_alive {
    struct dial *dial;
    void (*answered)(struct keep_alive *keep_alive);
    struct timer timer;
    uint64_t asked_at;
};

/* Set the first two members first. `answered` is called once the server has been heard, if ever. */
void keep_alive_ask(struct keep_alive *keep_alive);
void keep_alive_stop(struct keep_alive *keep_alive);
