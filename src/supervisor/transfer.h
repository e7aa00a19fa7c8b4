/* Files out of a sandbox, whether it runs or not. */
#pragma once

#include "supervisor/registry.h"
#include "supervisor/session.h"

/* Returns the control socket of a sandbox that runs, or -1. */
int sandbox_connect(const struct sandbox_entry *entry, struct error *error);
/* Runs a job that only has results. For a sandbox that has ended, a VM with no network is started
 * on its disk, since the host never reads a guest's file system. Returns 0, or an exit status after
 * saying why. */
int transfer_out(const struct sandbox_entry *entry, struct session_plan *plan);
