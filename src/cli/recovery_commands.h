#pragma once

#include "cli/commands.h"

extern const struct command command_quarantine, command_release;
extern const struct command command_evidence_export, command_evidence_verify;
extern const struct command command_fleet_run, command_fleet_result, command_fleet_status;
extern const struct command command_fleet_isolate, command_fleet_restore;
extern const struct command command_fleet_agent, command_fleet_task;
