/* A named pipe that is a sandbox's input, and that each of its users holds open. When the last has
 * gone, however that happened, the input ends, and with it the run.
 *
 * All of these are for whoever has the turn. */
#pragma once

#include "base/files.h"

struct lifeline {
    int directory; /* locked for a turn */
    int held;      /* our end of the pipe, or -1 */
};

enum lifeline_state {
    LIFELINE_UNUSED,    /* no run hangs on it */
    LIFELINE_SHARED,    /* one does, and we now hold it with the others */
    LIFELINE_ABANDONED, /* one does, and is ending */
};

/* Waits for the turn. Close it whatever this returns. */
MUST_CHECK bool lifeline_open(struct lifeline *lifeline, const char *name, struct error *error);
void lifeline_take_turn(struct lifeline *lifeline);
void lifeline_end_turn(struct lifeline *lifeline);
enum lifeline_state lifeline_join(struct lifeline *lifeline);
/* Makes a new one, holds it, and returns the sandbox's end; or -1. */
int lifeline_create(struct lifeline *lifeline, struct error *error);
/* Returns what it leaves behind. */
enum lifeline_state lifeline_let_go(struct lifeline *lifeline);
void lifeline_close(struct lifeline *lifeline);
