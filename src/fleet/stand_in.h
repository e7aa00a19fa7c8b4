/* On a node: answers a session as a guest's init would, for a process of the node's own. */
#pragma once

#include "wire/guest_message.h"

/* Two streams that no such job has a use for. */
#define STREAM_NODES_MESSAGES STREAM_ROOT
#define STREAM_NODES_REPORT STREAM_COPIES

/* What that process finds after its standard descriptors; for JOB_MAIN, and as the job needs. */
enum {
    CHILD_WORKSPACE_FD = STREAM_WORKSPACE,
    CHILD_RESULTS_FD = STREAM_RESULTS,
    CHILD_MESSAGES_FD = STREAM_NODES_MESSAGES,
    CHILD_REPORT_FD = STREAM_NODES_REPORT,
    CHILD_START_FD, /* a byte says that its command has started */
    CHILD_FD_COUNT
};

struct stand_in_plan {
    /* Returns the exit status. It gets the user's signals, and SIGNAL_END_NOW. */
    int (*run)(const struct job *job, const void *context);
    const void *context;
    bool outlives_user; /* once its command has started */
};

/* On USER_FD. Returns when the process has ended and the user has left. */
void stand_in_serve(const struct stand_in_plan *plan);
