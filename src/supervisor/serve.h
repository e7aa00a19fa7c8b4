/* A supervisor without a VM: the gate, for a VMM that someone else starts. */
#pragma once

#include "policy/policy.h"
#include "wire/gate_message.h"

struct serve_plan {
    struct gate_config config;
    struct policy policy;
    const char *socket_path;
};

/* Serves one VMM at a time, until a signal. */
MUST_CHECK bool serve_run(const struct serve_plan *plan, struct error *error);
