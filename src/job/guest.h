/* The conversation with init about one job. The guest may say anything, so each message must be one
 * that its phase accepts. */
#pragma once

#include "base/error.h"
#include "wire/guest_message.h"

/* In their order. Only JOB_MAIN has the three after PHASE_GREETED. */
enum phase {
    PHASE_BOOTING,
    PHASE_GREETED,    /* the host sends the job */
    PHASE_COPYING_IN, /* the workspace */
    PHASE_SETTING_UP,
    PHASE_SET_UP, /* the host ends the setup's grants, and lets it proceed */
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_FINISHING, /* results, output and the disk */
    PHASE_FINISHED,
};

struct guest {
    struct channel channel;
    enum phase phase;
    uint16_t version; /* of the protocol, from PHASE_GREETED on */
    bool has_setup, setup_failed;
    uint8_t exec_status;         /* not 0 if the command could not be executed */
    struct guest_message exited; /* from PHASE_FINISHING on */

    /* What it may say in any phase. */
    bool tunnel_in_use[TUNNELS_MAX];
    bool awake, halted, failed;
    struct error failure;

    unsigned freezes_unanswered;
    bool has_frozen_disks; /* by its last answer */
};

/* Owns `fd`. */
void guest_open(struct guest *guest, struct loop *loop, int fd);
/* For one that is restored from a template, and has said its greeting to another. */
void guest_skip_greeting(struct guest *guest);
/* In PHASE_GREETED. Attach the streams at once. */
MUST_CHECK bool guest_send_job(struct guest *guest, const struct job *job, struct error *error);
/* Does nothing before the job, which brings the time itself. */
void guest_send_time(struct guest *guest);
/* Nothing more is sent between these two, so the guest can be saved with an empty line. */
void guest_freeze(struct guest *guest);
void guest_continue(struct guest *guest);
/* In PHASE_SET_UP. */
void guest_proceed(struct guest *guest);
void guest_send(struct guest *guest, struct guest_message message);
MUST_CHECK bool guest_check(const struct guest *guest, struct error *error);
/* Nothing more is to come from it, so its channel may close. */
bool guest_has_sent_all(const struct guest *guest);
/* It has said all, and all its output has been passed on. */
bool guest_finished(const struct guest *guest);
