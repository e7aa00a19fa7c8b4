/* What init's children do. Each takes the job and returns an exit status. */
#pragma once

/* From standard input. */
int task_unpack_workspace(const void *job);
/* Returns only if the command cannot be executed. */
int task_run_command(const void *job);
/* To standard output. */
int task_pack_results(const void *job);
