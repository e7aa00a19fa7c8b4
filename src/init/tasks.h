/* What a job's children do. Each takes a `struct errand` and returns an exit status. */
#pragma once

#include "init/account.h"
#include "wire/guest_message.h"

enum {
    EXEC_REPORT_FD = 3
}; /* closes when the command is executed, and else gets its status */

struct errand {
    const struct job *job;
    const struct account *account;
    const struct strings *argv;
    bool takes_terminal;
};

/* From standard input. */
int task_unpack_files(const void *errand);
int task_unpack_copies(const void *errand);
int task_sync(const void *errand);
/* Returns only if nothing is executed. */
int task_run_command(const void *errand);
/* These write to standard output. */
int task_pack_results(const void *errand);
int task_pack_changes(const void *errand);
int task_pack_root(const void *errand);
