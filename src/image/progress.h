/* Shows a program's progress bars on standard error, if that is a terminal. Their labels come from
 * a registry, so the program draws on a terminal of its own, and all that is passed on is printable
 * ASCII and the means to redraw its own lines. */
#pragma once

#include "base/base.h"

struct progress {
    int from_program; /* -1 if nothing is shown */
    enum {
        PROGRESS_TEXT,
        PROGRESS_ESCAPE,
        PROGRESS_SEQUENCE
    } state;
    unsigned number; /* in that sequence */
    unsigned lines;  /* of its own above the cursor */
};

/* Gives the program's standard output, or -1. */
void progress_open(struct progress *progress, int *for_program);
/* One read. False at the end of input. */
bool progress_relay(struct progress *progress);
