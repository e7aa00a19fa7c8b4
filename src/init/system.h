/* Turns a freshly booted kernel into a machine that programs feel at home on. */
#pragma once

#include "init/disks.h"

/* Loads the modules, and opens the line to the supervisor. Returns -1 on failure. */
int system_boot(struct error *error);
/* Enters the root, and puts there what programs expect. */
MUST_CHECK bool system_mount_root(struct error *error);
/* Puts in what nearly every job will read, and takes out what none will. */
void system_prepare_template(void);
/* Gives a clone of a template its own randomness and names, and the right time. */
MUST_CHECK bool system_become_unique(const struct job *job, struct error *error);
/* The two halves of the same, for a guest that goes on from saved memory. The second writes. */
MUST_CHECK bool system_set_clock_and_seed(const struct job *job, struct error *error);
MUST_CHECK bool system_take_name(const struct job *job, struct error *error);
/* Linux would hold a write in memory for half a minute, and a crash would lose it. */
MUST_CHECK bool system_write_back_soon(struct error *error);
/* Takes the host's time, which may have jumped. */
void system_follow_clock(uint64_t unix_time_ns);
