/* The state of a guest's processors and devices, which with its memory and disks is all of it.
 * Only QEMU ever reads those bytes. These calls wait outside the event loop, for as long as the
 * monitor's `timeout_ms` says. */
#pragma once

#include "vmm/vmm.h"

/* Leaves the guest stopped, also when it fails. */
MUST_CHECK bool vmm_stop_and_save_devices(struct vmm *vmm, struct buffer *devices,
                                          struct error *error);
/* These two are for a QEMU that awaits them. The first returns its empty memory, or -1. */
int vmm_await_memory(struct vmm *vmm, struct error *error);
MUST_CHECK bool vmm_load_devices(struct vmm *vmm, const struct buffer *devices,
                                 struct error *error);
MUST_CHECK bool vmm_continue(struct vmm *vmm);

/* More means that this QEMU has sent the memory too, and a restore would fill all of it. */
#define DEVICE_STATE_MAX (16 * MIB)
