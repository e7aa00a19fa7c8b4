/* The command lines of `run` and `agent`, whose flags go on top of profiles wherever they stand. */
#pragma once

#include "cli/options.h"
#include "operations/profile.h"

/* Their own option, --profile. */
extern const struct option_spec profile_options[];

/* As options_parse(). With `first`, the first operand names a profile, which is left there, and
 * options may follow it. */
MUST_CHECK bool options_parse_over_profiles(const struct command *command, char **arguments,
                                            struct specification *specification,
                                            struct profile *first, struct error *error);
