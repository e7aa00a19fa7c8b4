/* What the host and init say to each other about one job, in the order in which they say it. The
 * same conversation runs on the sandbox's own channel and, for `exec` and `cp`, inside a tunnel. */
#pragma once

#include <limits.h>

#include "base/text.h"
#include "wire/channel.h"

enum {
    GUEST_MESSAGE_MAX = 1024,  /* from the guest */
    JOB_MESSAGE_MAX = 8 * MIB, /* more than Linux lets a command line and environment be */
    GREETING_SIZE = CHANNEL_HEADER_SIZE + 3,
    SEED_SIZE = 64,
    USER_SIZE = 256,
    VOLUMES_MAX = 8,
    VOLUME_PATH_MAX = 255,
};

/* A sandbox outlives an upgrade, so init's greeting says which of these it speaks. */
enum {
    GUEST_PROTOCOL_FIRST = 1, /* whose greeting has no number */
    GUEST_PROTOCOL = 2,
};

/* On the kernel's command line, for what init does before it has a job. */
#define DISK_USE_VARIABLE "BULKHEAD_DISK_USE"
#define TEMPLATE_VARIABLE "BULKHEAD_BECOMES_TEMPLATE"

enum disk_use {
    DISK_THROWN_AWAY,
    DISK_KEPT,     /* new, and outlives the guest */
    DISK_REOPENED, /* as an earlier run left it */
    DISK_READ,     /* the same, but only files are taken from it */
};

#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The guest knows its disks by these serial numbers. */
#define SERIAL_IMAGE "image"
#define SERIAL_MODULES "modules"
#define SERIAL_SCRATCH "scratch"
#define SERIAL_WORKSPACE "workspace"

static inline const char *volume_serial(size_t index)
{
    static const char *const serials[VOLUMES_MAX] = {"volume0", "volume1", "volume2", "volume3",
                                                     "volume4", "volume5", "volume6", "volume7"};
    return serials[index];
}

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
    /* Since version 2, between JOB_MAIN and the rest: its files are in, and on a kept disk. */
    GUEST_PREPARED,
    GUEST_SET_CLOCK, /* to the guest, at any time after JOB_MAIN */
    /* While the main command runs; see supervisor/saving.c. */
    GUEST_FREEZE,    /* to the guest: write the disks out, keep them so, and fall silent */
    GUEST_FROZEN,    /* with an exit code if it could not */
    GUEST_CONTINUE,  /* to the guest: speak again. A new host sends JOB_RESUME instead. */
    GUEST_THAW,      /* to the guest */
    GUEST_OPEN_CALL, /* to the guest: a tunnel for wire/call.h */
    GUEST_MESSAGE_TYPES
};

struct window_size {
    uint16_t rows, columns;
};

enum job_kind {
    JOB_MAIN,     /* the sandbox's own: the workspace, a setup, a command and its results */
    JOB_EXEC,     /* one more command */
    JOB_COPY_IN,  /* a tree follows */
    JOB_COPY_OUT, /* only results */
    JOB_CHANGES,  /* the same, of what the guest changed in the workspace; see wire/notes.h */
    JOB_SYNC,     /* a tree follows, with the host's changes */
    JOB_RESUME,   /* takes the place of JOB_MAIN in a guest that goes on from saved memory */
    JOB_KINDS
};

/* Of a tree that is copied in. */
enum placement {
    PLACE_INSIDE,      /* in the directory `place` */
    PLACE_AS_NAMED,    /* its one entry becomes `place`, unless that is a directory */
    PLACE_AS_CONTENTS, /* its one entry is the file `place`, which keeps the mode that it had */
    PLACEMENTS
};

/* Each kind sends only the fields that are listed for it. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by meaning; there is one */
struct job {
    uint8_t kind;

    /* Any job that a guest gets first: the workspace is an overlay on a disk of its own. */
    bool has_layer;

    /* JOB_MAIN and JOB_EXEC */
    struct strings argv; /* if empty, nothing is executed */
    struct strings env;
    char user[USER_SIZE];     /* NAME or ID, then perhaps :GROUP; empty for the sandbox's own */
    char directory[PATH_MAX]; /* from /workspace */
    bool has_stdin, has_terminal;
    bool merge_output; /* standard error goes the way of standard output, keeping their order */
    /* JOB_MAIN without a command waits for a signal, or the end of its input. JOB_EXEC is over as
     * soon as its command has started. */
    bool is_detached;
    struct window_size window;

    /* JOB_MAIN; JOB_RESUME has the same, but for the workspace, the setup and the volumes */
    bool has_workspace;       /* it follows as a tree, unless it has a disk */
    struct strings setup;     /* a command that runs first, as root; may be empty */
    struct strings setup_env; /* on top of `env`, for that alone */
    bool sends_root;          /* as a tar, after the setup */
    struct strings authority; /* the sandbox's CA certificate, if it has one */
    bool grants_sudo;
    /* Where the trees of STREAM_COPIES go, in this order. ~ is the user's home, and a path that
     * does not end with a slash is what a tree's one file becomes. */
    struct strings brought, copied;
    struct strings volumes; /* "ro" or "rw" and then the path, in the order of their disks */
    char host_name[64];
    uint64_t unix_time_ns;
    uint8_t seed[SEED_SIZE];

    /* JOB_RESUME */
    bool is_thrown_away; /* its disk, which in the saved guest was kept */

    /* JOB_COPY_IN and JOB_COPY_OUT */
    char place[PATH_MAX]; /* empty for /workspace */
    uint8_t placement;

    /* JOB_MAIN, JOB_COPY_OUT and JOB_CHANGES */
    struct strings results; /* paths beneath `place` that go out last */

    /* JOB_CHANGES */
    bool skips_ignored;
    struct strings known;          /* sorted paths that are sent even if git ignores them */
    struct strings global_ignores; /* the text of the user's own list, if there is one */

    /* JOB_SYNC, which also has `unix_time_ns`: nothing is touched that has changed since then */
    struct strings arriving, leaving; /* sorted paths */
};

static inline bool job_brings_files(const struct job *job)
{
    return job->kind == JOB_COPY_IN || job->kind == JOB_SYNC ||
           (job->has_workspace && !job->has_layer);
}

static inline bool job_has_copies(const struct job *job)
{
    return job->brought.count + job->copied.count > 0;
}

struct guest_message {
    uint8_t type;
    uint16_t version;          /* of a greeting, and for a job the one in which to send it */
    uint8_t exit_code, signal; /* one of them */
    bool out_of_memory, disk_full;
    struct window_size window;
    uint16_t tunnel, port;
    uint64_t unix_time_ns;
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
/* Sets it unless `env` has that variable. */
void env_default(struct strings *env, const char *assignment);
/* Puts `defaults` beneath what `env` has. */
void env_inherit(struct strings *env, const struct strings *defaults);
