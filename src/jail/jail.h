/* Confines the calling process, in layers, for good. */
#pragma once

#include "base/error.h"
#include "jail/profile.h"

/* The layers that not every system has. Seccomp is never optional. */
struct jail_layers {
    bool namespaces;
    int landlock_abi; /* 0 without Landlock */
};

enum jail_access {
    JAIL_READ,
    JAIL_EXECUTE,
    JAIL_DEVICE,
    JAIL_CREATE, /* files in a directory; only without namespaces */
};

/* An absolute path that the jail may use, with all beneath it. It need not exist. */
struct jail_grant {
    const char *path;
    enum jail_access access;
};

enum {
    JAIL_GRANTS_MAX = 24
};

/* In a file system of the jail's own, which ends with it. */
#define JAIL_MEMORY_DIRECTORY "/memory"
#define JAIL_MEMORY_FILE JAIL_MEMORY_DIRECTORY "/file"

struct jail {
    const struct jail_profile *profile;
    struct jail_layers layers;
    struct jail_grant grants[JAIL_GRANTS_MAX];
    size_t grant_count;
    rlim_t max_file_size;
    rlim_t more_memory;        /* besides the profile's */
    uint64_t memory_file_size; /* if not 0, and with namespaces: of JAIL_MEMORY_FILE */
    bool has_no_huge_pages;
};

void jail_grant(struct jail *jail, const char *path, enum jail_access access);

/* Whether these layers are enough to keep the profile's promises. */
MUST_CHECK bool jail_feasible(const struct jail_profile *profile, struct jail_layers layers,
                              struct error *error);
/* The process must have one thread. After a failure it may be half confined, and must end. */
MUST_CHECK bool jail_enter(const struct jail *jail, struct error *error);

/* How the supervisor tells our own programs which layers it found: "NAMESPACES,LANDLOCK_ABI". */
#define JAIL_LAYERS_VARIABLE "BULKHEAD_JAIL_LAYERS"

/* For the start of main(). Enters the jail or exits. */
void jail_self(const struct jail_profile *profile, rlim_t max_file_size);
