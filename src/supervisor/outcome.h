/* How a run ended, as an exit status and as the JSON of --result. */
#pragma once

#include "base/json.h"

enum outcome_kind {
    OUTCOME_PENDING,
    OUTCOME_EXITED,
    OUTCOME_SIGNALLED,
    OUTCOME_TIMEOUT,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_SETUP_FAILED,
    OUTCOME_QUARANTINED,
    OUTCOME_ERROR,
};

struct outcome {
    enum outcome_kind kind;
    int code;           /* the command's exit code, or its signal */
    struct error error; /* from OUTCOME_SETUP_FAILED on */
    bool disk_full;
    /* On the monotonic clock; 0 for what never happened. */
    uint64_t began, booted, started, exited, ended;
    json_t *details; /* the sandbox's ID, denials and the like; NULL if there was no sandbox */
};

int outcome_exit_status(const struct outcome *outcome);
json_t *outcome_json(const struct outcome *outcome);
