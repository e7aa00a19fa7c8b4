#include "vmm/device_state.h"

#include <fcntl.h>
#include <unistd.h>

bool vmm_stop_and_save_devices(struct vmm *vmm, struct buffer *devices, struct error *error)
{
    struct monitor *monitor = &vmm->monitor;
    vmm->is_held = true;
    AUTO_CLOSE int stream =
        monitor_send(monitor, "stop", NULL, -1) ? monitor_start_migration(monitor, false) : -1;
    if (stream >= 0 && read_to_end(stream, DEVICE_STATE_MAX, devices) &&
        monitor_await_migration(monitor))
        return true;
    if (devices->length > DEVICE_STATE_MAX)
        return fail(error, "QEMU does not leave the guest's memory out of what it saves");
    return fail(error, "QEMU did not save the guest%s%s", monitor->complaint[0] ? ": " : "",
                monitor->complaint);
}

/* QEMU's descriptors are sure to be in reach only once it has answered. The jail's file is there at
 * once, and is then filled while QEMU starts. */
int vmm_await_memory(struct vmm *vmm, struct error *error)
{
    if (vmm->has_memory_file || monitor_await_answers(&vmm->monitor))
        return vmm_open_memory(vmm, O_RDWR, error);
    error_set(error, "QEMU did not start");
    return -1;
}

bool vmm_load_devices(struct vmm *vmm, const struct buffer *devices, struct error *error)
{
    enum {
        EXIT_TIMEOUT_MS = 500
    };
    AUTO_CLOSE int stream = monitor_start_migration(&vmm->monitor, true);
    vmm->is_held = true;
    if (stream >= 0 && write_all(stream, buffer_bytes(devices), devices->length) &&
        monitor_await_migration(&vmm->monitor))
        return true;
    helper_stop(&vmm->qemu, EXIT_TIMEOUT_MS);
    return helper_explain(&vmm->qemu, "QEMU refuses it", error);
}

/* QEMU refuses for a moment after it has said that the migration is complete. */
bool vmm_continue(struct vmm *vmm)
{
    enum {
        TRIES = 5000,
        STEP_US = 1000
    };
    struct monitor *monitor = &vmm->monitor;
    for (int i = 0; vmm->is_held && i < TRIES && !monitor->gone; i++) {
        vmm->is_held = !monitor_send(monitor, "cont", NULL, -1) || !monitor_await_answers(monitor);
        if (vmm->is_held)
            usleep(STEP_US);
    }
    return !vmm->is_held;
}
