/* What the operator has put in the job's `run_options`. */
#pragma once

#include "operations/run_options.h"
#include "operations/specification.h"

/* Applies those that are for `use`. Later options win, so call it after the request's. */
MUST_CHECK bool node_options_apply(const struct strings *typed, enum option_use use,
                                   struct specification *specification, struct error *error);
