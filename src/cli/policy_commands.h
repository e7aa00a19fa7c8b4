/* The commands about what sandboxes may reach, and what they did. */
#pragma once

#include "cli/commands.h"

extern const struct command command_policy_check, command_policy_show, command_policy_suggest;
extern const struct command command_allow, command_events, command_events_prune;
