#pragma once

#include "cli/commands.h"

extern const struct command command_quarantine, command_release;
extern const struct command command_evidence_export, command_evidence_verify;
extern const struct command command_fleet_run, command_fleet_result, command_fleet_status;
extern const struct command command_fleet_isolate, command_fleet_restore;
extern const struct command command_fleet_agent, command_fleet_task;

/* Fails with the usage unless there is exactly one of the two. */
MUST_CHECK bool names_or_all(const struct command *command, char **operands, bool all,
                             struct error *error);
