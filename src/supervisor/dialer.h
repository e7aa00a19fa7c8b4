/* The one place where connections are made: policy, resolver, policy again, log, connect. */
#pragma once

#include "supervisor/denials.h"
#include "supervisor/hosts.h"
#include "wire/gate_message.h"

struct dialer {
    struct loop *loop;
    const struct policy *policy;
    struct event_log *log;
    struct hosts hosts;
    struct denials denials;
    int routes;
    /* `fd` is -1 or stays the dialer's. */
    void (*answer)(struct dialer *dialer, const struct gate_message *answer, int fd);
    struct connection *connections[FLOWS_MAX];
    uint64_t connections_made, flows_open;
};

/* Set `answer` first. */
MUST_CHECK bool dialer_open(struct dialer *dialer, struct loop *loop, const struct policy *policy,
                            struct event_log *log, struct error *error);
/* Resets every connection, whoever else holds its socket. */
void dialer_abort_all(struct dialer *dialer);
/* Ends every connection, and judges the next ones by `policy`. The gate finds them reset. */
void dialer_change_policy(struct dialer *dialer, const struct policy *policy);
void dialer_close(struct dialer *dialer);

/* These return false if no honest gate would have asked. */
MUST_CHECK bool dialer_look_up(struct dialer *dialer, const struct gate_message *lookup);
MUST_CHECK bool dialer_dial(struct dialer *dialer, const struct gate_message *dial);
MUST_CHECK bool dialer_hang_up(struct dialer *dialer, const struct gate_message *close);

/* The connected socket of a flow, or -1 if it has gone meanwhile. */
int dialer_socket(const struct dialer *dialer, uint32_t id);
