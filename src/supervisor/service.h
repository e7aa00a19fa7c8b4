/* A supervisor without a VM of its own: the gate, for someone else's VMM. */
#pragma once

#include "policy/policy.h"
#include "supervisor/network.h"

struct service_plan {
    struct gate_config config;
    struct policy policy;
    const char *tap_name; /* for the tap uplink */
    const char *json_path, *prometheus_path;
};

/* What `gate serve` and `gate exec` have in common. */
struct service {
    const struct service_plan *plan;
    struct loop loop;
    struct event_log log;
    struct network network;
    struct watch signals;
    struct timer publishing;
    uint64_t published_version;
    bool has_started;
};

/* `service` must be zeroed, but for `signals`, which signals_open() gave. Takes over `fields`, for
 * the first event. Stop it even after a failure. */
MUST_CHECK bool service_start(struct service *service, const struct service_plan *plan,
                              json_t *fields, struct error *error);
MUST_CHECK bool service_turn(struct service *service, struct error *error);
void service_stop(struct service *service);
