/* On a node: a task that listens for one key. Each connection has a process for its TLS, and one
 * for its verb. The task lasts until it has been claimed and holds nothing any more. */
#pragma once

#include "api/scope.h"
#include "fleet/fleet.h"

/* What the process of a verb finds. */
enum {
    USER_FD = 3,
    LIFELINE_FD, /* it ends when Nomad stops the task */
    CLAIM_FD,
    HANDOVER_IN_FD, /* connections to the API, on their way to its server */
    HANDOVER_OUT_FD,
    VERB_FD_COUNT
};

struct node_task {
    const struct strings *options; /* the operator's, as they were typed */
    char name[64];                 /* of its kept sandbox */
    char scope[SCOPE_SIZE];        /* of its part of the API's ledger */
};

/* Returns the task's exit status, or FLEET_FAILED. */
int listener_run(const char *users_pin, const struct strings *options, struct error *error);

/* Only the first caller gets the task, which then lasts at least as long as that process. A node
 * in quarantine refuses, and has Nomad try another. */
MUST_CHECK bool listener_claim(struct error *error);

/* Each answers the request unless it fails. */
typedef bool verb(const struct node_task *task, const json_t *request, struct error *error);
verb verb_run, verb_job, verb_logs, verb_start, verb_stop, verb_remove;
verb verb_serve, verb_http, verb_holdings;
