/* The supervisor's side: finding which layers this system has, and starting programs in them. */
#pragma once

#include "base/process.h"
#include "jail/jail.h"

/* Tries each layer once and remembers. `why_no_namespaces` may be NULL. */
struct jail_layers jail_layers_found(struct error *why_no_namespaces);

/* A jailed program, ready to be given to child_spawn() or child_run(). It points into itself. */
struct launch {
    struct spawn spawn;
    struct jail jail;
    struct strings argv, env, paths;
};

/* One of our own programs, which calls jail_self(). */
MUST_CHECK bool launch_own(struct launch *launch, const char *name,
                           const struct jail_profile *profile, struct error *error);
/* Someone else's program, jailed before it is executed. It can read its libraries. */
MUST_CHECK bool launch_foreign(struct launch *launch, const struct tool *tool,
                               const struct jail_profile *profile, struct error *error);
/* Grants a copy of `path`. */
void launch_grant(struct launch *launch, const char *path, enum jail_access access);
/* Grants a path under the prefix that the program is installed in, such as "share/qemu". */
void launch_grant_installed(struct launch *launch, const char *relative_path);
/* Call it once the arguments and the environment are complete. */
const struct spawn *launch_ready(struct launch *launch, const int *fds, size_t fd_count);
void launch_free(struct launch *launch);
#define AUTO_LAUNCH __attribute__((cleanup(launch_free)))
