/* Carries out one job over one channel. Process 1 does so for the sandbox's own job, and a child of
 * it for each `exec` or `cp`. */
#pragma once

#include "base/process.h"
#include "init/account.h"
#include "wire/guest_message.h"

struct worker {
    struct loop loop;
    struct channel channel;
    struct watch reaper;
    /* Only process 1 has these: for the messages that are not about the job, and after each turn.
     */
    void (*other_message)(struct worker *worker, const struct guest_message *message);
    void (*after_turn)(struct worker *worker);
    struct job job;
    bool has_job, may_proceed, command_runs;
    bool awaits_resume, was_resumed, adopts_command; /* see freeze.h */
    struct account account;
    struct child task;    /* the one child that we are waiting for */
    struct child adopted; /* the earlier job's command, if it is to be this one's too */
    int stdin_fd, files_fd, copies_fd, stdout_fd, stderr_fd, terminal;
};

/* `worker` must be zeroed but for its hooks. */
void worker_open(struct worker *worker);
/* Greets the host first. */
void worker_await_job(struct worker *worker, int fd);
/* Opens the streams whose bytes follow its job at once. */
void worker_expect_files(struct worker *worker);
/* One turn. If the host has gone, this ends the task and the process. */
void worker_step(struct worker *worker, bool busy);
MUST_CHECK bool worker_run(struct worker *worker, struct error *error);
/* Says that it is done, or else `error`, and waits for the host to hang up. */
_Noreturn void worker_finish(struct worker *worker, bool done, const struct error *error);
