/* One run of a sandbox: from nothing or a kept disk, to nothing or a kept disk. */
#pragma once

#include "image/store.h"
#include "job/session.h"
#include "network/access.h"
#include "store/registry.h"
#include "supervisor/ports.h"
#include "supervisor/volumes.h"
#include "vmm/vmm.h"

struct sandbox_plan {
    struct session_plan session;
    struct machine machine;
    const char *image_name;
    struct image image;         /* open */
    struct strings default_env; /* beneath the job's own, which alone the log names */
    const char *kernel_choice;
    bool cold;
    uint32_t max_flows; /* 0 leaves it to the budget */
    struct access access;
    const char *saved_image; /* the name under which to keep the setup's result */
    int copies_fd;           /* the trees, if the job has copies */
    const char *name;
    json_t *labels;
    json_t *narrowing; /* if NULL, that of the kept sandbox or the snapshot */
    struct published_ports ports;
    struct attached_volumes volumes;
    struct buffer specification; /* to be stored, if it has a name */
    /* For a later run, the sandbox's claimed entry, which the run takes over. */
    struct sandbox_entry *kept;
    /* For a clone's first run. */
    const struct sandbox_entry *snapshot;
    bool is_unshared; /* it gets a copy of the snapshot's memory */
    /* If set, it is called once the command has started, and the run lets go of our terminal. */
    void (*detach)(const struct outcome *outcome);
    /* If set, it is called at that moment too, also for a run that stays attached. */
    void (*announce_start)(void);
};

/* Says why, if it did not end well. When it returns, no process of the sandbox is left. */
void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome);
void sandbox_plan_free(struct sandbox_plan *plan);

/* Whose disk it begins with; NULL for a new one. */
static inline const struct sandbox_entry *plan_origin(const struct sandbox_plan *plan)
{
    return plan->kept ? plan->kept : plan->snapshot;
}
