/* The options that `run` and `exec` share. */
#pragma once

#include "cli/options.h"
#include "supervisor/session.h"

option_setter add_variable;    /* struct strings */
option_setter set_accelerator; /* enum accelerator */
option_setter set_user;        /* char[USER_SIZE] */

/* For settings that begin with a `struct session_plan`. */
/* clang-format off */
#define JOB_OPTIONS \
    {"env", 'e', "VAR[=VALUE]", add_variable, offsetof(struct session_plan, job.env), \
     "set a variable, or pass your own"}, \
    {"interactive", 'i', NULL, set_flag, offsetof(struct session_plan, job.has_stdin), \
     "pass standard input"}, \
    {"tty", 't', NULL, set_flag, offsetof(struct session_plan, job.has_terminal), \
     "give the command a terminal; -it for a shell"}, \
    {"user", 'u', "USER[:GROUP]", set_user, offsetof(struct session_plan, job.user), \
     "by name or number (default: the image's)"}, \
    {"timeout", 0, "DURATION", set_duration, offsetof(struct session_plan, timeout_ms), \
     "end with 124 after this long"}, \
    {"result", 0, "FILE", set_text, RESULT_PATH_OFFSET, "write the outcome and timings as JSON"}, \
    {"quiet", 'q', NULL, set_quiet, 0, "print no warnings or denials, only failures"}
/* clang-format on */

void job_take_command(struct job *job, char **operands);

/* It is opened first, so that a bad path costs no run and an old result is never taken for new. */
MUST_CHECK bool result_open(const char *path, int *fd, struct error *error);
/* Returns the exit status. */
int result_write(int fd, struct outcome *outcome);
