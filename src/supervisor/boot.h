/* Brings a guest to where it awaits its job: from a template, or by booting it. */
#pragma once

#include "image/store.h"
#include "job/session.h"
#include "supervisor/supervisor.h"
#include "supervisor/volumes.h"
#include "vmm/template.h"

struct boot {
    struct machine *machine;
    struct attached_volumes *volumes;
    struct vmm vmm;
    struct vm_template template;
    int template_lock;
    struct kernel_files { /* as QEMU was given them, whatever an update does to their paths */
        int image, initrd, modules;
    } kernel;
    int disk, console_log;
    struct disk_chain under; /* a clone's disk */
    bool keeps_disk;
    int layer; /* the workspace's, to read; -1 for none. A new guest has one, if only a blank one.
                */
    bool restored; /* then the guest has said its greeting already, to another */
};

/* On a zeroed one. */
void boot_init(struct boot *boot, struct machine *machine, struct attached_volumes *volumes);
/* For DISK_REOPENED, before anything is written. Waits for those who read the disk. */
MUST_CHECK bool boot_reopen_disk(struct boot *boot, const struct sandbox_entry *entry,
                                 struct error *error);
/* For DISK_REOPENED too: a new layer on the snapshot's disk, and its workspace. */
MUST_CHECK bool boot_clone_disk(struct boot *boot, const struct sandbox_entry *snapshot,
                                const struct sandbox_entry *entry, struct error *error);
/* Whether the guest will be saved as a template, for which its disks must stay blank. Waits for
 * another run that is making the same one. */
bool boot_will_save_template(struct boot *boot, struct supervisor *supervisor,
                             const struct session *session, const struct image *image, bool cold);
/* A kernel reads the start of each disk as it boots, and a template is shared. So where there are
 * volumes, this saves it from a guest of its own, with blank ones. */
MUST_CHECK bool boot_save_template_apart(struct boot *boot, struct supervisor *supervisor,
                                         const struct session *session, const struct image *image,
                                         struct error *error);
/* Ask that first. The supervisor's network must be running. Returns our end of the guest's channel,
 * or -1. */
int boot_start(struct boot *boot, struct supervisor *supervisor, const struct image *image,
               struct error *error);

struct saved_machine {
    int directory;
    int shared_memory; /* -1 if the guest gets a copy */
    bool has_workspace_disk;
};

/* In place of boot_start(): starts a QEMU that awaits the guest's saved devices. */
int boot_await_saved(struct boot *boot, struct supervisor *supervisor, const struct image *image,
                     const struct saved_machine *saved, struct error *error);
/* Ends the one that was started, after which another can be. */
void boot_make_way_for_another_qemu(struct boot *boot, struct supervisor *supervisor,
                                    struct error *error);
/* Call it when the guest has greeted us, and before it is given anything. Only the first call
 * does something. */
MUST_CHECK bool boot_keep_template(struct boot *boot, struct error *error);
/* `vm_failed_early` casts doubt on the template. */
void boot_stop(struct boot *boot, bool vm_failed_early);
