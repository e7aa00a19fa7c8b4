#pragma once

#include "cli/options.h"

extern const struct command command_run;
extern const struct command command_image_pull, command_image_import, command_image_ls,
    command_image_rm;
extern const struct command command_gate_serve, command_gate_exec, command_gate_check;
extern const struct command command_audit, command_report;
extern const struct command command_advisories_update, command_advisories_import;
extern const struct command command_advisories_ls;
extern const struct command command_kernel_update, command_kernel_download, command_kernel_show;
extern const struct command command_volume_create, command_volume_ls, command_volume_rm;
extern const struct command command_doctor;

/* Prints the error and returns `status`. */
int command_failed(const struct error *error, int status);
