/* Process 1's part of `pause` and `snapshot`: it holds still to be saved, and then goes on, with
 * the same host or with another. */
#pragma once

#include "init/worker.h"

/* GUEST_FREEZE, GUEST_CONTINUE, GUEST_THAW and a JOB_RESUME, which it takes over. */
void freeze_take_message(struct worker *worker, const struct guest_message *message);
/* The last thing in each turn. */
void freeze_if_asked(struct worker *worker);
/* Then whatever writes to a disk waits, which process 1 must not. */
bool disks_are_frozen(void);
