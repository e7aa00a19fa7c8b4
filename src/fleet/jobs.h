/* Dispatched jobs, and what Nomad says of them. */
#pragma once

#include "fleet/fleet.h"

/* Returns the new job's ID, or NULL. If there is a `tag`, that ID contains it. */
json_t *job_dispatch(struct nomad *nomad, const char *parent, const json_t *payload,
                     const char *tag, struct error *error);
/* Its "allocations" or "evaluations"; with NULL, the job itself. */
json_t *job_read(struct nomad *nomad, const char *job, const char *part, struct error *error);
/* True if it cannot be placed; `why` then says what it waits for. */
bool job_is_blocked(struct nomad *nomad, const char *job, struct error *why);
MUST_CHECK bool job_stop(struct nomad *nomad, const char *job, struct error *error);

/* The newest of a job's allocations; NULL if it has none. */
const json_t *allocation_latest(const json_t *allocations);
bool allocation_is_alive(const json_t *allocation);
/* Nomad's own account, for a task that could not even start. */
const char *allocation_last_failure(const json_t *allocation);
