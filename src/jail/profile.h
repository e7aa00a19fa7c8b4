/* What each jailed program may ask of the kernel. */
#pragma once

#include <sys/resource.h>

#include "base/base.h"

/* Holds if (argument & mask) == value. A mask of zero is no condition. */
struct condition {
    unsigned argument;
    uint64_t mask, value;
};

#define OWN_PID UINT64_MAX /* as a value: the jailed process's own ID */

/* One way in which a system call is allowed. A list ends with an entry that has no name. */
struct permit {
    const char *name;
    const char *reason;
    struct condition conditions[2];
};

struct jail_profile {
    const char *name;
    const struct permit *permits[4];
    const struct permit *feigned; /* calls that return 0 without reaching the kernel */
    /* Not our code: it is confined before it is executed, and its libraries may try calls that we
     * never saw, so those fail with ENOSYS. Our own programs are killed instead. */
    bool foreign;
    bool opens_files;
    bool writes_here; /* beneath its working directory */
    rlim_t max_files;
    rlim_t max_data; /* private memory; 0 for no limit */
};

/* What several of our own programs need. */
extern const struct permit permits_basics[], permits_heap[];

extern const struct jail_profile jail_gate;      /* rings and sockets */
extern const struct jail_profile jail_vmm;       /* QEMU */
extern const struct jail_profile jail_unpacker;  /* writes a tree into one directory */
extern const struct jail_profile jail_converter; /* the unpacker, from one pipe to another */
extern const struct jail_profile jail_sqfstar;   /* writes an image into one directory */
extern const struct jail_profile jail_git;       /* reads one repository */

/* Conditions on int arguments look at 32 bits, as the kernel does. */
#define ARG_IS(index, wanted)     \
    {                             \
        index, UINT32_MAX, wanted \
    }
#define ARG_NULL(index)      \
    {                        \
        index, UINT64_MAX, 0 \
    }
#define ARG_BITS(index, mask, wanted) \
    {                                 \
        index, mask, wanted           \
    }
#define ANY_ARGUMENTS \
    {                 \
        {             \
            0         \
        }             \
    }
