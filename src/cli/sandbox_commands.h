/* The commands for sandboxes that outlive one `run`. */
#pragma once

#include "cli/commands.h"

extern const struct command command_start, command_exec, command_cp, command_ps, command_logs,
    command_stop, command_rm;
extern const struct command command_diff, command_apply, command_sync, command_mcp, command_serve;
extern const struct command command_port_add, command_port_rm, command_port_ls;
extern const struct command command_agent, command_profile_ls, command_profile_show;
extern const struct command command_pause, command_fork, command_snapshot_create,
    command_snapshot_ls, command_snapshot_rm;
