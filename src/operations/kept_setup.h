/* --keep-setup: the setup runs once, in a sandbox of its own that has no workspace, variables,
 * files or secrets of the command's. Its result is an image like any other. */
#pragma once

#include "operations/specification.h"

/* Makes that image unless it is there and current, and then puts it in the place of the setup. The
 * access must be complete. After a failure, which has been told, `outcome` has it. */
MUST_CHECK bool kept_setup_use(struct specification *specification, struct outcome *outcome);
/* Whether a new sandbox would get that very image. Nothing is pulled or made. */
bool kept_setup_would_give(const struct specification *specification, const char *name,
                           const char *digest);
/* For a sandbox whose disk has been set up already. */
void kept_setup_skip(struct specification *specification);
