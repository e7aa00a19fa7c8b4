/* Gives a job to a sandbox that exists already. */
#pragma once

#include "job/session.h"
#include "store/registry.h"

/* To its supervisor if it runs. If it has ended, a job that only reads goes to a reader. The
 * entry's record is brought up to that moment. Returns the exit status, and says why if need be. */
int client_run_job(struct sandbox_entry *entry, struct session_plan *plan, struct outcome *outcome);
/* Its first half, for a sandbox on this machine: sets `*control` to a conversation with its init,
 * or
 * `*disk` to what a reader needs. Both begin as -1, and are the caller's to close. */
MUST_CHECK bool client_find_way_in(struct sandbox_entry *entry, bool only_reads, int *control,
                                   int *disk, struct error *error);
