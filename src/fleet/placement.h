/* Gets a task that listens for us: dispatches a job with our pin, and learns the task's address and
 * pin from Nomad. A task is described as in operations/on_node.h. */
#pragma once

#include "fleet/fleet.h"
#include "remote/key.h"

struct job_placement {
    struct nomad *nomad;
    const char *parent, *tag; /* as for job_dispatch() */
    const struct key *key;
    int signals;      /* 0, or a descriptor that ends the wait once it is readable */
    uint64_t wait_ms; /* 0 for no limit */
    bool is_hasty;    /* it gives up, with ERROR_BUSY, soon after Nomad has found no node */

    json_t *job, *task;
    long tried_index; /* of the last allocation */
    size_t dispatches;
};

/* Sets `task`; each later call, to another. Nothing runs in a task before we connect, so one that
 * Nomad has started in place of another can do no harm. */
MUST_CHECK bool placement_next(struct job_placement *placement, struct error *error);
void placement_free(struct job_placement *placement);
#define AUTO_PLACEMENT __attribute__((cleanup(placement_free)))

/* Fails with ERROR_NOT_FOUND if Nomad has forgotten it. */
json_t *allocation_read(struct nomad *nomad, const char *id, const char *space, uint64_t timeout_ms,
                        struct error *error);
/* If its task was ended by anything but its own last step, `why` says by what. */
bool allocation_is_lost(const json_t *allocation, struct error *why);
/* Fails with ERROR_NOT_RUNNING if its task does not listen yet. */
json_t *allocation_task(struct nomad *nomad, const json_t *allocation, struct error *error);
