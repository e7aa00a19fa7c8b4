/* The volumes that --volume attaches to a sandbox. */
#pragma once

#include "store/volumes.h"
#include "vmm/vmm.h"

struct attached_volumes {
    size_t count;
    struct attached_volume {
        char name[VOLUME_NAME_MAX + 1], path[VOLUME_PATH_MAX + 1];
        bool is_read_only;
        int disk;  /* with its lock, once claimed */
        int layer; /* over that of a reader, once plugged */
        uint64_t size;
        struct timespec written;
    } items[VOLUMES_MAX];
};

/* VOLUME:PATH[:ro] */
MUST_CHECK bool attached_volumes_add(struct attached_volumes *volumes, const char *text,
                                     struct error *error);
json_t *attached_volumes_json(const struct attached_volumes *volumes);
bool attached_volumes_are_written(const struct attached_volumes *volumes);

/* Makes those that are missing. The sandbox's record must name them by now. */
MUST_CHECK bool attached_volumes_claim(struct attached_volumes *volumes, const char *sandbox,
                                       bool was_kept, struct job *job, struct error *error);
void attached_volumes_release(struct attached_volumes *volumes);
/* Whether any was written since the last call. */
bool attached_volumes_have_changed(struct attached_volumes *volumes);

/* Adds their disks, or blank ones of the same sizes. A reader's layer comes from the directory
 * `saved`, unless that is -1. Close `own` once QEMU has started. */
MUST_CHECK bool attached_volumes_plug(struct attached_volumes *volumes, bool as_blanks, int saved,
                                      struct vmm_devices *devices, struct passed_fds *own,
                                      struct error *error);
