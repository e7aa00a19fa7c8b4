/* One sandbox, from nothing to nothing, or to a disk that is kept. */
#pragma once

#include "supervisor/access.h"
#include "supervisor/entrances.h"
#include "supervisor/session.h"
#include "supervisor/vmm.h"

struct sandbox_plan {
    struct session_plan session;
    struct machine machine;
    const char *image_name;
    const char *kernel_choice;
    bool cold;
    uint32_t max_flows; /* 0 for as many as there can be */
    struct access access;
    const char *saved_image; /* the name under which to keep the setup's result */
    const char *name;
    json_t *labels;
    struct published_ports ports;
    int detach_fd; /* if not 0: gets the ID once the command has started, and we let go of stderr */
    int reopen_disk; /* if not 0: an earlier sandbox's disk, in place of a new one */
};

/* Says why, if it did not end well. When it returns, no process of the sandbox is left. */
void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome);
void sandbox_plan_free(struct sandbox_plan *plan);
