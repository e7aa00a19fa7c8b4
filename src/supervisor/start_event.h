/* The first event of every sandbox and gate: what confines it, and what it may reach. */
#pragma once

#include "events/log.h"
#include "policy/policy.h"

/* Opens the log, and takes over `fields`. */
MUST_CHECK bool start_event_write(struct event_log *log, const struct policy *policy,
                                  json_t *fields, struct error *error);
json_t *jail_layers_json(void);
