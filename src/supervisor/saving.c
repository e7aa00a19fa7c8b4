/* The supervisor's part of `pause` and `snapshot create`. It holds the guest still and lends its
 * files, and the other command does the copying, so that a quarantine is heard at any time.
 *
 *   order "save"   the guest writes its disks out and freezes them; then its processors stop.
 *                  We send {file} with a descriptor for each file, and last {facts}.
 *   "continue"     the processors go on, while the disks stay frozen.
 *   "done"         the disks thaw. Our answer shows that they were frozen all the while.
 *   "pause"        in place of the last two: what was saved counts, and the run ends.
 *
 * If the other command hangs up, the guest goes on. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/sparse_file.h"
#include "supervisor/run.h"
#include "vmm/device_state.h"

enum {
    SAVING_MAX_MS = 30 * 60 * 1000
};

static bool tell(struct run *run, json_t *message, int fd)
{
    AUTO_JSON json_t *owned = message;
    return orders_send_json(run->saving.client.fd, owned, fd);
}

static void hang_up(struct run *run, const char *why)
{
    if (why)
        tell(run, json_pack("{so}", "error", json_text(why)), -1);
    watch_close(&run->session.loop, &run->saving.client);
    timer_stop(&run->saving.timeout);
}

static void timed_out(struct timer *timer)
{
    hang_up(CONTAINER_OF(timer, struct run, saving.timeout), "saving took more than 30 minutes");
}

/* run_follow_saving() reads it. */
static void wake(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

void run_init_saving(struct run *run)
{
    run->saving = (struct saving){.client = {.fd = -1, .ready = wake}, .timeout.fire = timed_out};
}

int run_begin_saving(struct supervisor *supervisor, struct error *error)
{
    struct run *run = CONTAINER_OF(supervisor, struct run, supervisor);
    struct guest *guest = &run->session.guest;
    int theirs = -1;
    if (run->saving.stage != SAVING_NOTHING)
        error_set(error, "it is being saved already; try again in a moment");
    else if (guest->phase != PHASE_RUNNING || run->phase <= PHASE_RUNNING)
        error_set(error, "its command has not started yet, or has ended; try again in a moment");
    else if (!make_socket_pair(SOCK_SEQPACKET, &run->saving.client.fd, &theirs))
        error_set_errno(error, "cannot make a socket pair");
    if (theirs < 0)
        return -1;
    watch_set(supervisor->loop, &run->saving.client, EPOLLIN);
    timer_start(supervisor->loop, &run->saving.timeout, SAVING_MAX_MS);
    guest_freeze(guest);
    run->saving.stage = SAVING_FREEZES;
    return theirs;
}

static bool lend(struct run *run, const char *name, int fd, bool is_constant)
{
    return fd < 0 || tell(run, json_pack("{ss sb}", "file", name, "is_constant", is_constant), fd);
}

static bool lend_bytes(struct run *run, const char *name, const struct buffer *bytes)
{
    AUTO_CLOSE int fd = memory_file_of(buffer_bytes(bytes), bytes->length);
    return fd >= 0 && lend(run, name, fd, false);
}

static bool lend_files(struct run *run, int memory, const struct buffer *devices)
{
    const struct attached_volumes *volumes = &run->plan->volumes;
    const struct kernel_files *kernel = &run->boot.kernel;
    AUTO_BUFFER struct buffer names = {0}, authority = {0}, placeholders = {0};
    const struct access *access = &run->plan->access;
    hosts_format(&run->supervisor.network.dialer.hosts, &names);
    bool inspects = inspection_format_authority(&run->supervisor.network.inspection, &authority);
    secrets_format_placeholders(&access->secrets, &placeholders);
    for (size_t i = 0; i < volumes->count; i++)
        if (!lend(run, volume_serial(i), volumes->items[i].layer, false))
            return false;
    return lend(run, SAVED_MEMORY, memory, false) && lend_bytes(run, SAVED_DEVICES, devices) &&
           lend_bytes(run, SAVED_NAMES, &names) &&
           lend_bytes(run, SAVED_AUTHORITY, inspects ? &authority : &access->authority) &&
           lend_bytes(run, SAVED_PLACEHOLDERS, &placeholders) &&
           lend(run, SAVED_KERNEL, kernel->image, true) &&
           lend(run, SAVED_INITRD, kernel->initrd, true) &&
           lend(run, SAVED_MODULES, kernel->modules, true);
}

static bool stop_and_lend(struct run *run, struct error *error)
{
    struct vmm *vmm = &run->boot.vmm;
    AUTO_BUFFER struct buffer devices = {0};
    run->saving.stage = SAVING_STOPPED;
    run->saving.stopped_at = monotonic_ms();
    if (!run->session.guest.has_frozen_disks)
        return fail(error, "the guest could not write out and freeze its disks");
    vmm->monitor.timeout_ms = QEMU_TIMEOUT_MS;
    if (!vmm_stop_and_save_devices(vmm, &devices, error))
        return false;
    AUTO_CLOSE int memory = vmm_open_memory(vmm, O_RDONLY, error);
    return memory >= 0 && ((lend_files(run, memory, &devices) &&
                            tell(run, json_pack("{so}", "facts", run_machine_facts(run)), -1)) ||
                           fail_errno(error, "cannot pass on the guest's memory"));
}

static bool let_processors_go_on(struct run *run, struct error *error)
{
    struct guest *guest = &run->session.guest;
    enum saving_stage stage = run->saving.stage;
    if (stage == SAVING_FROZEN)
        return true;
    run->saving.stage = SAVING_FROZEN;
    if (stage == SAVING_STOPPED && !vmm_continue(&run->boot.vmm))
        return fail(error, "QEMU did not go on after the guest was saved");
    run->saving.stopped_ms = monotonic_ms() - run->saving.stopped_at;
    guest_continue(guest);
    guest_send_time(guest);
    return true;
}

bool run_end_saving(struct run *run, const char *why, struct error *error)
{
    hang_up(run, why);
    if (run->saving.stage == SAVING_NOTHING || run->saving.stage == SAVING_PAUSED ||
        run->supervisor.quarantined)
        return true;
    bool goes_on = let_processors_go_on(run, error);
    guest_send(&run->session.guest, (struct guest_message){.type = GUEST_THAW});
    run->saving.stage = SAVING_NOTHING;
    return goes_on;
}

/* From the commit on, the guest must never run again in this QEMU. */
static bool pause_run(struct run *run, struct error *error)
{
    const struct sandbox_entry *entry = &run->supervisor.entry;
    struct error refusal;
    if (!saved_commit(entry->directory, &refusal))
        return saved_discard(entry->directory, error) && run_end_saving(run, refusal.text, error);
    run->saving.stage = SAVING_PAUSED;
    tell(run, json_object(), -1);
    error_set(&run->session.outcome->error, "paused; `bulkhead start %s` lets it go on",
              registry_name(entry->record));
    run->session.outcome->error.code = ERROR_NOT_RUNNING;
    session_conclude(&run->session, OUTCOME_PAUSED, 0);
    return true;
}

static bool obey_client(struct run *run, const json_t *order, struct error *error)
{
    const char *what = text_at(order, "order");
    enum saving_stage stage = run->saving.stage;
    if (stage == SAVING_STOPPED && text_equal(what, "continue"))
        return let_processors_go_on(run, error);
    if (stage == SAVING_STOPPED && text_equal(what, "pause"))
        return pause_run(run, error);
    if (stage == SAVING_FROZEN && text_equal(what, "done")) {
        json_t *fields = json_pack("{so sI}", "snapshot", json_text(text_at(order, "snapshot")),
                                   "stopped_ms", (json_int_t)run->saving.stopped_ms);
        tell(run, json_copy(fields), -1);
        event_log_write(&run->supervisor.log, "snapshot", fields);
    }
    return run_end_saving(run, NULL, error);
}

bool run_follow_saving(struct run *run, struct error *error)
{
    const struct guest *guest = &run->session.guest;
    struct error refusal;
    char byte;
    if (run->saving.stage == SAVING_NOTHING || run->saving.stage == SAVING_PAUSED)
        return true;
    if (run->saving.client.fd < 0 || guest->phase != PHASE_RUNNING)
        return run_end_saving(run, "its command has ended", error);
    if (run->saving.stage == SAVING_FREEZES && guest->freezes_unanswered == 0 &&
        !stop_and_lend(run, &refusal))
        return run_end_saving(run, refusal.text, error);
    if (recv(run->saving.client.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0)
        return true;
    AUTO_JSON json_t *order = orders_receive_json(run->saving.client.fd, NULL);
    return obey_client(run, order, error);
}
