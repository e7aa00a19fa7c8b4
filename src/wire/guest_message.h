/* What the supervisor and init say to each other, in the order in which they say it. */
#pragma once

#include "base/text.h"
#include "wire/channel.h"

enum {
    GUEST_MESSAGE_MAX = 1024,  /* from the guest */
    JOB_MESSAGE_MAX = 8 * MIB, /* more than Linux lets a command line and environment be */
    SEED_SIZE = 64,
};

enum guest_message_type {
    GUEST_HELLO,
    GUEST_JOB, /* to the guest */
    GUEST_STARTED,
    GUEST_SIGNAL, /* to the guest */
    GUEST_EXITED,
    GUEST_DONE,   /* nothing more is on its way through the network */
    GUEST_FAILED, /* at any time */
    GUEST_MESSAGE_TYPES
};

struct job {
    struct strings argv, env;
    struct strings results; /* paths beneath /workspace */
    bool has_workspace, has_stdin;
    bool
        merge_output; /* standard error goes the same way as standard output, keeping their order */
    uint64_t unix_time_ns;
    uint8_t seed[SEED_SIZE];
};

struct guest_message {
    uint8_t type;
    uint8_t exit_code, signal; /* one of them */
    bool out_of_memory;
    char text[512];
    struct job job;
};

void guest_message_send(struct channel *channel, const struct guest_message *message);
/* A job is taken only if `job_expected`; free it afterwards. */
MUST_CHECK bool guest_message_decode(struct reader *in, bool job_expected,
                                     struct guest_message *out);
void job_free(struct job *job);
