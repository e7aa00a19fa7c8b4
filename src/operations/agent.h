/* `agent`: one kept sandbox for each directory and profile. It runs for as long as any call is in
 * it, and each call's command is an `exec`. These run jobs, as operations.h says. */
#pragma once

#include "operations/profile.h"
#include "store/lifeline.h"

struct agent {
    struct specification *specification;
    const struct profile *profile;
    char name[65];               /* of its sandbox */
    char workspace[PATH_MAX];    /* or "" */
    struct session_plan command; /* for operation_exec() */
    struct lifeline lifeline;
    bool is_new;
    bool is_outdated; /* a new sandbox would differ in what its disk fixes */
};

/* Makes, starts or joins the sandbox. `arguments` go to the profile's command. After a failure,
 * which has been told, `outcome` has it. */
MUST_CHECK bool agent_enter(struct agent *agent, char *const *arguments, struct outcome *outcome);
/* Whether or not that succeeded. The last to leave waits until the disk is written out. */
void agent_leave(struct agent *agent);
