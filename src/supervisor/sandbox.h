/* One sandbox, from nothing to nothing. */
#pragma once

#include "policy/policy.h"
#include "supervisor/outcome.h"
#include "supervisor/vmm.h"
#include "wire/guest_message.h"
#include "workspace/copy_in.h"
#include "workspace/results.h"

struct sandbox_plan {
    struct machine machine;
    const char *image_name;
    struct policy policy;
    struct job job;
    struct workspace workspace; /* if the job has one */
    struct results results;     /* opened, if any are wanted */
    uint64_t timeout_ms;        /* 0 for none */
};

/* Says why, if it did not end well. When it returns, no process of the sandbox is left. */
void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome);
