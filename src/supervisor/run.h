/* The state of one run, for the files that carry it out. */
#pragma once

#include "store/saved.h"
#include "supervisor/boot.h"
#include "supervisor/layer.h"
#include "supervisor/listeners.h"
#include "supervisor/sandbox.h"

struct saving {
    enum saving_stage {
        SAVING_NOTHING,
        SAVING_FREEZES, /* the guest has been asked to */
        SAVING_STOPPED, /* its processors */
        SAVING_FROZEN,  /* only its disks */
        SAVING_PAUSED,
    } stage;
    struct watch client;
    struct timer timeout;
    uint64_t stopped_at, stopped_ms;
};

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
    struct saving saving;
    struct saved saved; /* that the guest will go on from */
    char origin_name[NAME_MAX];
    struct error memory_lost; /* why not, if its text is set */
    bool is_resumed;
};

enum {
    BOOT_TIMEOUT_MS = 180 * 1000,
    QEMU_TIMEOUT_MS = 60 * 1000 /* for each step of saving or loading its devices */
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

/* saving.c */
void run_init_saving(struct run *run);
/* The order "save". Returns the socket on which the rest is said, or -1. */
int run_begin_saving(struct supervisor *supervisor, struct error *error);
/* After each turn of the loop. These two fail only if the guest cannot go on. */
MUST_CHECK bool run_follow_saving(struct run *run, struct error *error);
/* Tells the other command `why`, unless that is NULL. */
MUST_CHECK bool run_end_saving(struct run *run, const char *why, struct error *error);

/* resume.c, in their order. `saved` has facts after the first if there is memory to go on from. */
MUST_CHECK bool run_find_saved(struct run *run, struct error *error);
MUST_CHECK bool run_recall_network(struct run *run, struct error *error);
/* In place of boot_start(), which it calls if the memory turns out to be of no use. */
int run_resume(struct run *run, struct error *error);
MUST_CHECK bool run_wake_resumed(struct run *run, struct error *error);
/* What saved memory must say about its machine. */
json_t *run_machine_facts(const struct run *run);

/* halt.c: returns whether all that the guest wrote is on its disk. Stop the network first. */
bool run_halt(struct run *run);
