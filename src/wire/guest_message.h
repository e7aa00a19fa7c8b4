/* What the host and init say to each other about one job, in the order in which they say it. The
 * same conversation runs on the sandbox's own channel and, for `exec` and `cp`, inside a tunnel. */
#pragma once

#include <limits.h>

#include "base/text.h"
#include "wire/channel.h"

enum {
    GUEST_MESSAGE_MAX = 1024,  /* from the guest */
    JOB_MESSAGE_MAX = 8 * MIB, /* more than Linux lets a command line and environment be */
    SEED_SIZE = 64,
    USER_SIZE = 256,
};

/* On the kernel's command line, for what init does before it has a job. */
#define KEEPS_DISK_VARIABLE "BULKHEAD_KEEPS_DISK"
#define TEMPLATE_VARIABLE "BULKHEAD_BECOMES_TEMPLATE"

enum guest_message_type {
    GUEST_HELLO,
    GUEST_JOB,         /* to the guest */
    GUEST_SETUP_ENDED, /* if the job has a setup */
    GUEST_PROCEED,     /* to the guest, once the setup's grants have ended */
    GUEST_STARTED,     /* with an exit code if the command could not be executed */
    GUEST_SIGNAL,      /* to the guest */
    GUEST_RESIZE,      /* to the guest */
    GUEST_EXITED,
    GUEST_DONE, /* nothing more is on its way through the network, or to the disk */
    /* At any time. */
    GUEST_AWAKE, /* once it has its first job, which shows that a restored guest runs */
    GUEST_FAILED,
    GUEST_OPEN_TUNNEL, /* to the guest: to a TCP port there, or with port 0 to a new conversation */
    GUEST_TUNNEL_CLOSED,
    GUEST_HALT, /* to the guest: end every process, and write the disk out */
    GUEST_HALTED,
    GUEST_MESSAGE_TYPES
};

struct window_size {
    uint16_t rows, columns;
};

struct job {
    struct strings argv; /* if empty, nothing is executed */
    struct strings env;
    struct strings setup;     /* a command that runs first, as root; may be empty */
    struct strings authority; /* the sandbox's CA certificate, if it has one */
    char user[USER_SIZE];     /* NAME or ID, then perhaps :GROUP; empty for the sandbox's own */
    bool waits;               /* in place of a command: until a signal, or the end of the input */
    bool has_stdin, has_terminal;
    bool
        merge_output; /* standard error goes the same way as standard output, keeping their order */
    struct window_size window;

    char place[PATH_MAX];   /* where files go to or come from; empty for /workspace */
    bool has_files;         /* a tree comes in first */
    bool may_rename;        /* it has one entry, which becomes `place` unless that is a directory */
    bool only_contents;     /* that entry is `place` in any case, and keeps the mode that it had */
    struct strings results; /* paths beneath `place` that go out last */
    bool sends_root;        /* as a tar, after the setup */

    bool keeps_disk;
    char host_name[64];
    uint64_t unix_time_ns;
    uint8_t seed[SEED_SIZE];
};

struct guest_message {
    uint8_t type;
    uint8_t exit_code, signal; /* one of them */
    bool out_of_memory, disk_full;
    struct window_size window;
    uint16_t tunnel, port;
    char text[512];
    struct job job;
};

void guest_message_send(struct channel *channel, const struct guest_message *message);
/* A job is taken only if `job_expected`; free it afterwards. */
MUST_CHECK bool guest_message_decode(struct reader *in, bool job_expected,
                                     struct guest_message *out);
void job_free(struct job *job);
/* Sets or replaces NAME=VALUE. */
void env_set(struct strings *env, const char *assignment);
/* Puts `defaults` beneath what `env` has. */
void env_inherit(struct strings *env, const struct strings *defaults);
