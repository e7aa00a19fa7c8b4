/* A sandbox that `fleet run --name` has left on a node. Its entry in the store has the manifest and
 * the journal, as a local one's has, and the key that its task accepts. Its record has `task`: the
 * `job`, `namespace`, `allocation`, `node` and `node_id`, and what remote/tunnel.h needs. */
#pragma once

#include "job/session.h"
#include "remote/tunnel.h"
#include "store/registry.h"

/* Takes the name, before anything is dispatched. `description` has fields of the record. */
MUST_CHECK bool on_node_enrol(struct sandbox_entry *entry, json_t *description,
                              const struct key *key, struct error *error);

/* Runs a job there. Of the node it believes no more than of a guest. */
MUST_CHECK bool on_node_run_job(struct sandbox_entry *entry, struct session_plan *plan,
                                struct outcome *outcome, struct error *error);
/* Returns an exit status, like an operation with an outcome. */
int on_node_print_logs(const struct sandbox_entry *entry, bool follows);
MUST_CHECK bool on_node_start(const struct sandbox_entry *entry, const struct strings *command,
                              struct error *error);
MUST_CHECK bool on_node_stop(const struct sandbox_entry *entry, uint64_t grace_ms,
                             struct error *error);
/* Succeeds too if it is lost; and with `force`, if its node cannot be reached. */
MUST_CHECK bool on_node_remove(const struct sandbox_entry *entry, bool force, struct error *error);
