/* A supervisor is a fork of whoever starts it, with all that this has in memory. So they all come
 * from the launcher, which has never seen a key, a token or a request. */
#pragma once

#include "api/server.h"

/* Returns the socket that the others need as LAUNCHER_FD, or -1. */
int launcher_start(struct server_settings *settings, struct child *process, struct error *error);

/* Starts the sandbox `name`. A new one has `narrowing`, `env`, and either `snapshot` or `image`
 * with `cpus` and `memory`. Takes over `request`. */
MUST_CHECK bool launcher_launch(json_t *request, struct error *error);
