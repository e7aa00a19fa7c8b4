/* What each jailed program may ask of the kernel. */
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

#include "base/base.h"

/* Holds if (argument & mask) == value. A mask of zero is no condition. */
struct condition {
    unsigned argument;
    uint64_t mask, value;
};

#define OWN_PID UINT64_MAX        /* as a value: the jailed process's own ID */
#define EXEC_KEY (UINT64_MAX - 1) /* as a value: what only seccomp_execute() knows */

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
    bool writes_here;    /* beneath its working directory */
    bool maps_any_guest; /* whatever its size, so its address space cannot be limited */
    rlim_t max_files;
    rlim_t max_data; /* private memory */
};

/* What several of our own programs need. */
extern const struct permit permits_basics[], permits_heap[];

extern const struct jail_profile jail_gate;      /* rings and sockets */
extern const struct jail_profile jail_vmm;       /* QEMU */
extern const struct jail_profile jail_unpacker;  /* writes a tree into one directory */
extern const struct jail_profile jail_converter; /* the unpacker, from one pipe to another */
extern const struct jail_profile jail_sqfstar;   /* writes an image into one directory */
extern const struct jail_profile jail_git;       /* reads one repository */
extern const struct jail_profile jail_gpgv;      /* checks one signature */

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
/* The flags of mmap(). Shared anonymous memory passes every limit, since all of it stays while one
 * page is mapped. What grows down does not count as data, and huge pages are the host's reserve. */
#define MAPS_PRIVATELY ARG_BITS(3, MAP_SHARED | MAP_GROWSDOWN | MAP_HUGETLB, 0)
#define MAPS_A_FILE ARG_BITS(3, MAP_ANONYMOUS | MAP_GROWSDOWN, 0)
#define ANY_ARGUMENTS \
    {                 \
        {             \
            0         \
        }             \
    }
