/* Takes files from a sandbox that has ended. The host never reads a guest's file system, so a VM
 * does: one with no network and no log, whose writes go to a layer that is thrown away. */
#pragma once

#include "job/session.h"
#include "store/registry.h"

/* `disk` is the sandbox's, opened to read and locked against a run. */
void reader_run(const struct sandbox_entry *entry, int disk, struct session_plan *plan,
                struct outcome *outcome);

/* The same for a job that another machine conducts. `use` owns the channel, and turns the loop. */
typedef void reader_user(struct loop *loop, int channel, bool has_greeted, void *context);
MUST_CHECK bool reader_lend(const struct sandbox_entry *entry, int disk, reader_user *use,
                            void *context, struct error *error);
