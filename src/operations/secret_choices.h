/* --secret-choice: keys of which any one will do. */
#pragma once

#include "operations/specification.h"

/* The first whose variable is set, or has a command, becomes a secret. Call it before the access is
 * completed. */
MUST_CHECK bool secret_choices_settle(struct specification *specification, struct error *error);
