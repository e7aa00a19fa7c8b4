/* How a run ended, as an exit status and as the JSON of --result. */
#pragma once

#include "base/json.h"

enum outcome_kind {
    OUTCOME_PENDING,
    OUTCOME_DETACHED, /* it has started, and another process looks after it */
    OUTCOME_EXITED,
    OUTCOME_SIGNALLED,
    OUTCOME_TIMEOUT,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_SETUP_FAILED,
    OUTCOME_QUARANTINED,
    OUTCOME_PAUSED,
    OUTCOME_ERROR,
};

struct outcome {
    enum outcome_kind kind;
    int code;           /* the command's exit code, or its signal */
    struct error error; /* from OUTCOME_SETUP_FAILED on */
    bool disk_full;
    char sandbox[17]; /* its ID, if one was started */
    /* On the monotonic clock; 0 for what never happened. */
    uint64_t began, booted, started, exited, ended;
    json_t *details; /* denials and the like; NULL if there was no sandbox */
};

int outcome_exit_status(const struct outcome *outcome);
json_t *outcome_json(const struct outcome *outcome);
/* For a job that never began. Says why. */
void outcome_refuse(struct outcome *outcome, const struct error *error);

/* The file of --result is opened first, so that a bad path costs no run and an old result is never
 * taken for new. With a `path` of NULL, `*fd` is -1. */
MUST_CHECK bool result_open(const char *path, int *fd, struct error *error);
/* Frees the outcome's details, and returns the exit status. */
int result_write(int fd, struct outcome *outcome);
