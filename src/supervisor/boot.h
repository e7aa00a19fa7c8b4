/* Brings a guest to where it awaits its job: from a template, or by booting it. */
#pragma once

#include "image/store.h"
#include "job/session.h"
#include "supervisor/supervisor.h"
#include "supervisor/volumes.h"
#include "vmm/template.h"

struct boot {
    struct machine *machine;
    const struct attached_volumes *volumes;
    struct vmm vmm;
    struct vm_template template;
    int disk, console_log;
    int layer; /* the workspace's, to read; -1 for none. A new guest has one, if only a blank one.
                */
    bool restored; /* then the guest has said its greeting already, to another */
};

/* On a zeroed one. */
void boot_init(struct boot *boot, struct machine *machine, const struct attached_volumes *volumes);
/* For DISK_REOPENED, before anything is written. Waits for those who read the disk. */
MUST_CHECK bool boot_reopen_disk(struct boot *boot, const struct sandbox_entry *entry,
                                 struct error *error);
/* Whether the guest will be saved as a template, for which its disks must stay blank. */
bool boot_will_save_template(struct boot *boot, const struct image *image, bool cold);
/* A kernel reads the start of each disk as it boots, and a template is shared. So where there are
 * volumes, this saves it from a guest of its own, with blank ones. */
MUST_CHECK bool boot_save_template_apart(struct boot *boot, struct supervisor *supervisor,
                                         const struct session *session, const struct image *image,
                                         struct error *error);
/* Ask that first. The supervisor's network must be running. Returns our end of the guest's channel,
 * or -1. */
int boot_start(struct boot *boot, struct supervisor *supervisor, const struct image *image,
               struct error *error);
/* Call it when the guest has greeted us, and before it is given anything. Only the first call
 * does something. */
MUST_CHECK bool boot_keep_template(struct boot *boot, struct error *error);
/* `vm_failed_early` casts doubt on the template. */
void boot_stop(struct boot *boot, bool vm_failed_early);
