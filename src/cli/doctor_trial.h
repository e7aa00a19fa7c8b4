/* `doctor --run`: a small job in a real sandbox, as a user would start it. */
#pragma once

#include "base/json.h"

/* Returns the run's --result, or NULL. The job takes a file in, reaches the gate and gives it back.
 */
json_t *doctor_trial(struct error *error);
