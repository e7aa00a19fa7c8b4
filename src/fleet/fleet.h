/* bulkhead-fleet: the part of `fleet` that needs libcurl. `bulkhead` reads the command line, and
 * hands over the settings as a JSON object. Each action returns the exit status, or FLEET_FAILED.
 */
#pragma once

#include "fleet/nomad.h"

enum {
    FLEET_FAILED = -1,
    EXIT_TRY_ELSEWHERE = 1, /* of a task, whose node is to blame */
    FAMILY_MAX = 32,        /* the API's sandboxes in one task */
};

typedef int fleet_action(struct nomad *nomad, const json_t *settings, struct error *error);

/* Wherever the operator is. */
fleet_action fleet_run, fleet_run_live, fleet_result, fleet_status, fleet_isolate, fleet_restore;
fleet_action fleet_front;
/* Its settings are a task. It prints an object whose `lost` says why it is, or is "". */
fleet_action fleet_fate;
/* On a node, started by the jobs of deploy/nomad. */
fleet_action fleet_agent, fleet_task;

/* The names of those jobs' task groups, by which their allocations are known. */
#define AGENT_GROUP "bulkhead-agent"
#define SANDBOX_GROUP "bulkhead-sandbox"
#define LISTENER_PORT "listener"
#define NODE_NAME_PREFIX "fleet-" /* and its allocation's ID: a kept sandbox, on its node */

/* Node metadata. Nomad leaves keys that begin with "unique." out of a node's computed class, so
 * that values which differ from node to node do not slow its scheduler. */
#define META_AUDIT "bulkhead.audit"
#define META_OUTER_HOST "bulkhead.outer_host"
#define META_KERNEL "bulkhead.kernel"
#define META_QUARANTINED "bulkhead.quarantined"
#define META_AUDITED "unique.bulkhead.audited"
#define META_HELD "unique.bulkhead.held"
#define META_ORDER "unique.bulkhead.order"
#define META_ANSWER "unique.bulkhead.answer"

/* In an allocation's directory. */
#define SHARED_DIRECTORY "alloc/data"
#define AUDIT_FILE "audit.json"
#define RESULT_FILE "result.json"
#define LISTENER_FILE "listener.json"
#define RESULTS_TREE_FILE "out.tree"
#define RESULTS_TREE_MAX (64 * GIB)
#define STREAM_MAX (256 * MIB) /* of stdout, and of stderr */
