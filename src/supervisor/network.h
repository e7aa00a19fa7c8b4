/* The supervisor's half of a sandbox's network: it starts the gate, and answers what it asks. */
#pragma once

#include "supervisor/dialer.h"
#include "supervisor/helper.h"

struct network {
    struct loop *loop;
    struct helper gate;
    struct watch control;
    struct buffer outbox; /* of struct outgoing */
    struct dialer dialer;
    struct counters counters;
    uint64_t messages_heard, samples;
    bool ready; /* the gate has taken all the settings that it was given */
    bool has_link;
    bool violated; /* the gate broke the protocol */
};

/* `network` must be zeroed. A `max_flows` of 0 means as many as there can be. Owns `tap`,
 * which is -1 for the sockets uplink. */
MUST_CHECK bool network_start(struct network *network, struct loop *loop, struct gate_config config,
                              int tap, const struct policy *policy, struct event_log *log,
                              struct error *error);
/* Hands the gate a connection to a VMM, which it must not have already. Owns `fd`. */
void network_attach(struct network *network, int fd);
void network_set_up_tap(struct network *network, const struct tap_setup *setup);
/* Call it after every turn of the loop. When it returns false, all traffic has been stopped. */
MUST_CHECK bool network_check(struct network *network, struct error *error);
/* Lets the gate close its flows and give its last counts, then ends it. */
void network_stop(struct network *network);
void network_free(struct network *network);
