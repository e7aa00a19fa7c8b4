/* The conversation with init. The guest may say anything, so each message must be the one due. */
#pragma once

#include "base/error.h"
#include "wire/guest_message.h"

enum guest_stage {
    GUEST_BOOTING,
    GUEST_PREPARING,
    GUEST_RUNNING,
    GUEST_FINISHING,
    GUEST_FINISHED
};

struct guest {
    struct channel channel;
    enum guest_stage stage;
    struct guest_message exited; /* from GUEST_FINISHING on */
    uint8_t exec_status;         /* not 0 if the command could not be executed */
    enum {
        SETUP_NONE,
        SETUP_RUNNING,
        SETUP_SUCCEEDED,
        SETUP_FAILED
    } setup;
    bool tunnel_in_use[TUNNELS_MAX]; /* on the guest's side */
    bool awake, halted;
    bool failed;
    struct error failure;
};

/* Owns `fd`. Attach the streams once the stage is GUEST_PREPARING, and send the job at once. */
void guest_open(struct guest *guest, struct loop *loop, int fd);
void guest_send_job(struct guest *guest, const struct job *job);
/* Lets the command start after a setup that succeeded. */
void guest_proceed(struct guest *guest);
void guest_send(struct guest *guest, struct guest_message message);
MUST_CHECK bool guest_check(const struct guest *guest, struct error *error);
/* It has said all, and all its output has been passed on. */
bool guest_finished(const struct guest *guest);
