/* Clients start a server in the home directory or in /, and name their project as a root. */
#pragma once

#include "operations/specification.h"

/* Makes the first of them that will do the workspace. Without one, there is none. */
void roots_choose(const json_t *roots, struct specification *specification);
