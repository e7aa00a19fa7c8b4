/* Volumes: disks that outlive sandboxes. Each is a directory with volume.json and the disk, which
 * only guests ever mount. The disk's lock is shared among readers, and a writer has it alone. */
#pragma once

#include "base/json.h"

#define VOLUME_SIZE_DEFAULT (32 * GIB)

enum {
    VOLUME_NAME_MAX = 40
};

/* Writes a file system on a new disk. */
typedef bool volume_formatter(int disk, struct error *error);

MUST_CHECK bool volume_name_check(const char *name, struct error *error);
/* It appears whole or not at all. Fails with ERROR_EXISTS. */
MUST_CHECK bool volume_create(const char *name, uint64_t size, volume_formatter *format,
                              struct error *error);
/* Its disk, without the lock; or -1, with ERROR_NOT_FOUND if there is no such volume. */
int volume_open(const char *name, bool is_read_only, struct error *error);
/* The same, with the lock, for the sandbox with that ID. ERROR_BUSY names whoever has it. */
int volume_claim(const char *name, bool is_read_only, const char *sandbox, struct error *error);
/* Without `force`, not one that a kept sandbox would miss. */
MUST_CHECK bool volume_remove(const char *name, bool force, struct error *error);
/* Each with its name, time of creation, size, use of the host's disk, and sandboxes. */
json_t *volumes_list(struct error *error);
