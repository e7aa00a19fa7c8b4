/* The state of one run, for the files that carry it out. */
#pragma once

#include "supervisor/boot.h"
#include "supervisor/layer.h"
#include "supervisor/listeners.h"
#include "supervisor/sandbox.h"

struct run {
    struct sandbox_plan *plan;
    struct session session;
    struct supervisor supervisor;
    struct listeners listeners;
    struct boot boot;
    struct layer layer;
    enum phase phase;    /* the first whose duties are not done; the guest's may be a later one */
    struct helper saver; /* of the setup's result */
    int root_fd;         /* our end of its pipe, until the guest is there */
    struct timer boot_timeout;
    struct watch clock_jumps;
};

enum {
    BOOT_TIMEOUT_MS = 180 * 1000
};

/* enrolment.c: its place in the log and in the store. */
MUST_CHECK bool run_enrol(struct run *run, struct error *error);
/* From here on, its disk may hold work. */
MUST_CHECK bool run_keep(struct run *run, struct error *error);
void run_report(struct run *run, bool is_synced);

/* phases.c: what the host does as the guest goes from phase to phase. */
MUST_CHECK bool run_start_saver(struct run *run, struct error *error);
MUST_CHECK bool run_follow_phases(struct run *run, struct error *error);

/* port_orders.c: each takes a port as the user wrote it. */
MUST_CHECK bool run_add_port(struct run *run, const char *text, struct error *error);
MUST_CHECK bool run_remove_port(struct run *run, const char *text, struct error *error);

/* clock.c: keeps the guest's clock with the host's. */
MUST_CHECK bool run_watch_clock(struct run *run, struct error *error);

/* halt.c: returns whether all that the guest wrote is on its disk. Stop the network first. */
bool run_halt(struct run *run);
