/* QEMU, in its jail. It opens only its own files and the kernel; the rest comes as descriptors. */
#pragma once

#include "base/helper.h"
#include "image/kernel.h"
#include "store/disk_chain.h"
#include "vmm/accelerator.h"
#include "vmm/monitor.h"
#include "vmm/qemu.h"
#include "wire/guest_message.h"

struct machine {
    enum accelerator accelerator;
    unsigned cpus;
    uint32_t mtu; /* 0 for no network card */
    uint64_t memory, disk;
    enum disk_use disk_use;
    bool awaits_devices; /* of a template or of saved memory, in place of booting */
    bool becomes_template;
    bool has_tap; /* a stand-in for one, since the gate cannot see a clone's memory */
    struct kernel kernel;
};

enum disk_mode {
    DISK_READ_ONLY,
    DISK_UNSYNCED, /* the guest's flushes are ignored */
    DISK_DURABLE,
    DISK_UNDER_LAYER, /* `fd` is only read, and writes go to `top_layer` */
};

struct disk {
    const char *serial;
    enum disk_mode mode;
    int fd, top_layer;
    const struct disk_chain *under; /* if it has any, `fd` is a layer on those; may be NULL */
};

static inline struct disk read_only_disk(const char *serial, int fd)
{
    return (struct disk){.serial = serial, .mode = DISK_READ_ONLY, .fd = fd};
}

enum {
    DISKS_MAX = 4 + VOLUMES_MAX
};

/* The descriptors stay the caller's. A template needs the same disks in the same order. */
struct vmm_devices {
    int channel, network, console_log;
    struct disk disks[DISKS_MAX];
    size_t disk_count;
    const int *shared_memory; /* a snapshot's, which is only read; NULL for memory of its own */
    uint64_t largest_file;    /* that QEMU writes, if that is not the scratch disk */
};

/* Unless it has no descriptor. */
static inline void vmm_add_disk(struct vmm_devices *devices, struct disk disk)
{
    INVARIANT(devices->disk_count < DISKS_MAX);
    if (disk.fd >= 0)
        devices->disks[devices->disk_count++] = disk;
}

struct vmm {
    struct helper qemu;
    struct tail_reader console;
    struct monitor monitor;
    bool has_memory_file;
    bool shares_memory;
    int shared_memory;
    bool is_held;             /* its processors were stopped on our order */
    struct staging temporary; /* without namespaces, its TMPDIR while it starts */
};

MUST_CHECK bool vmm_start(struct vmm *vmm, struct loop *loop, const struct machine *machine,
                          const struct vmm_devices *devices, struct error *error);
/* False once it has ended, or has paused because the host failed it. */
MUST_CHECK bool vmm_check(struct vmm *vmm, struct error *error);
/* Whether the guest kernel's last words were about memory. */
bool vmm_ran_out_of_memory(const struct vmm *vmm);
/* The guest's RAM, or -1. `mode` is O_RDONLY or O_RDWR. Of memory that is shared, it is a copy. */
int vmm_open_memory(const struct vmm *vmm, int mode, struct error *error);
void vmm_stop(struct vmm *vmm);
