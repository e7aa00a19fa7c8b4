/* The guest's disks, and the root that is made of them. */
#pragma once

#include "base/error.h"
#include "init/workspace.h"
#include "wire/guest_message.h"

struct mount_point {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

/* Makes each target if need be. */
MUST_CHECK bool mount_all(const struct mount_point *points, size_t count, struct error *error);
/* The same for the disk with that serial number, which is the source. */
MUST_CHECK bool disk_mount(const char *serial, struct mount_point point, struct error *error);
bool disk_exists(const char *serial);
/* Notes a directory whose files are none of the root's, so that a saved image leaves them out. */
void mount_note_as_lent(const char *target);
bool mount_is_lent(const char *real_path);

/* What the kernel's command line says. */
enum disk_use disk_use(void);
bool disk_is_kept(void);
/* The image, under an overlay on the scratch disk, becomes the root. */
MUST_CHECK bool disks_enter_root(struct error *error);
