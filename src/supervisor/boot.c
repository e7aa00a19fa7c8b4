#include "supervisor/boot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/sparse_file.h"
#include "store/inheritance.h"
#include "vmm/scratch.h"
#include "vmm/template_failures.h"
#include "vmm/template_lock.h"
#include "vmm/top_layer.h"

void boot_init(struct boot *boot, struct machine *machine, struct attached_volumes *volumes)
{
    boot->volumes = volumes;
    boot->machine = machine;
    boot->disk = boot->console_log = boot->layer = boot->template_lock = -1;
    boot->kernel = (struct kernel_files){-1, -1, -1};
}

/* Readers share the lock. QEMU inherits ours, so it is held until the last writer has gone. */
static bool lock_disk(const struct boot *boot, struct error *error)
{
    return lock_file(boot->disk, LOCK_EX, "a command that reads the sandbox's disk", error);
}

/* It has a name even if the sandbox has none, so that a quarantine can keep it. */
static bool make_disk(struct boot *boot, const struct supervisor *supervisor, struct error *error)
{
    char path[PATH_MAX];
    close_fd(&boot->disk);
    return path_join(path, supervisor->entry.path, DISK_FILE, error) &&
           (boot->disk = scratch_create(path, boot->machine->disk, error)) >= 0 &&
           lock_disk(boot, error);
}

bool boot_reopen_disk(struct boot *boot, const struct sandbox_entry *entry, struct error *error)
{
    boot->disk = openat(entry->directory, DISK_FILE, O_RDWR | O_CLOEXEC);
    if (boot->disk < 0)
        return fail_errno(error, "cannot open the disk in %s", entry->path);
    if (record_has_layer(entry->record, entry->directory) &&
        (boot->layer = openat(entry->directory, LAYER_FILE, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot open the workspace's disk in %s", entry->path);
    return disk_chain_open(&boot->under, entry->directory, error) && lock_disk(boot, error);
}

bool boot_clone_disk(struct boot *boot, const struct sandbox_entry *snapshot,
                     const struct sandbox_entry *entry, struct error *error)
{
    AUTO_DISK_CHAIN struct disk_chain chain = {0};
    if (!disk_chain_open(&chain, snapshot->directory, error))
        return false;
    int top = chain.count < DISK_CHAIN_MAX
                  ? openat(snapshot->directory, DISK_FILE, O_RDONLY | O_CLOEXEC)
                  : -1;
    if (top < 0)
        return fail_errno(error, "cannot open the disk in %s", snapshot->path);
    chain.fds[chain.count++] = top;
    if (!disk_chain_link(&chain, entry->directory, error) ||
        !inherit_workspace(snapshot->directory, entry->directory, boot->keeps_disk, error))
        return false;
    AUTO_CLOSE int disk =
        openat(entry->directory, DISK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (disk < 0 || !top_layer_write(disk, disk_chain_size(&chain, -1)) ||
        (boot->keeps_disk && fdatasync(disk) < 0))
        return fail_errno(error, "cannot make the clone's disk in %s", entry->path);
    return boot_reopen_disk(boot, entry, error);
}

static void close_kernel(struct kernel_files *files)
{
    close_fd(&files->image);
    close_fd(&files->initrd);
    close_fd(&files->modules);
}

static bool open_kernel(struct kernel_files *files, const struct kernel *kernel,
                        struct error *error)
{
    close_kernel(files);
    return ((files->image = open(kernel->image, O_RDONLY | O_CLOEXEC)) >= 0 &&
            (files->initrd = open(kernel->initrd, O_RDONLY | O_CLOEXEC)) >= 0 &&
            (!*kernel->module_disk ||
             (files->modules = open(kernel->module_disk, O_RDONLY | O_CLOEXEC)) >= 0)) ||
           fail_errno(error, "cannot open the guest's kernel, %s", kernel->image);
}

static bool make_link(const struct machine *machine, int *gates, int *vmms)
{
    const int room = 2 * MIB; /* or as much as net.core.wmem_max allows */
    if (!make_socket_pair(machine->has_tap ? SOCK_SEQPACKET : SOCK_STREAM, gates, vmms))
        return false;
    if (machine->has_tap) {
        setsockopt(*gates, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
        setsockopt(*vmms, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    }
    return true;
}

/* A first run has that disk even without a workspace, and saved devices must all be there again. */
static int open_blank_layer(const struct boot *boot)
{
    char path[32];
    AUTO_CLOSE int blank = memfd_create("blank", MFD_CLOEXEC);
    text_format(path, sizeof path, "/proc/self/fd/%d", blank);
    return ftruncate(blank, (off_t)boot->machine->disk) == 0 ? open(path, O_RDONLY | O_CLOEXEC)
                                                             : -1;
}

static void add_own_disks(const struct boot *boot, int image, struct vmm_devices *devices)
{
    vmm_add_disk(devices, read_only_disk(SERIAL_IMAGE, image));
    vmm_add_disk(devices, (struct disk){.serial = SERIAL_SCRATCH,
                                        .mode = boot->keeps_disk ? DISK_DURABLE : DISK_UNSYNCED,
                                        .fd = boot->disk,
                                        .under = &boot->under});
    vmm_add_disk(devices, read_only_disk(SERIAL_WORKSPACE, boot->layer));
    vmm_add_disk(devices, read_only_disk(SERIAL_MODULES, boot->kernel.modules));
    if (boot->under.count > 0)
        devices->largest_file = top_layer_size_max(boot->machine->disk);
}

/* `saved` may be NULL. */
static int start_qemu(struct boot *boot, struct supervisor *supervisor, int image,
                      const struct saved_machine *saved, struct error *error)
{
    AUTO_CLOSE int channel = -1, vmms_channel = -1, link = -1, vmms_link = -1;
    if (!make_socket_pair(SOCK_STREAM, &channel, &vmms_channel) ||
        !make_link(boot->machine, &link, &vmms_link)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    if (!open_kernel(&boot->kernel, &boot->machine->kernel, error))
        return -1;
    if (boot->console_log < 0)
        boot->console_log = openat(supervisor->entry.directory, "console.log",
                                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct vmm_devices devices = {
        .channel = vmms_channel,
        .network = vmms_link,
        .console_log = boot->console_log,
        .shared_memory = saved && saved->shared_memory >= 0 ? &saved->shared_memory : NULL};
    add_own_disks(boot, image, &devices);
    struct passed_fds own = {0};
    bool started = attached_volumes_plug(boot->volumes, boot->machine->becomes_template,
                                         saved ? saved->directory : -1, &devices, &own, error) &&
                   vmm_start(&boot->vmm, supervisor->loop, boot->machine, &devices, error);
    passed_fds_close(&own);
    if (!started)
        return -1;
    network_attach(&supervisor->network, take_fd(&link));
    return take_fd(&channel);
}

int boot_await_saved(struct boot *boot, struct supervisor *supervisor, const struct image *image,
                     const struct saved_machine *saved, struct error *error)
{
    if (saved->has_workspace_disk && boot->layer < 0)
        boot->layer = open_blank_layer(boot);
    boot->machine->awaits_devices = true;
    int channel = start_qemu(boot, supervisor, image->fd, saved, error);
    boot->machine->awaits_devices = false;
    return channel;
}

void boot_make_way_for_another_qemu(struct boot *boot, struct supervisor *supervisor,
                                    struct error *error)
{
    vmm_stop(&boot->vmm);
    while (supervisor->network.has_link && !supervisor->quarantined &&
           supervisor_check(supervisor, error))
        loop_turn(supervisor->loop, false);
}

static int restore(struct boot *boot, struct supervisor *supervisor, int image, struct error *error)
{
    boot->machine->awaits_devices = true;
    AUTO_CLOSE int channel =
        make_disk(boot, supervisor, error) ? start_qemu(boot, supervisor, image, NULL, error) : -1;
    boot->machine->awaits_devices = false;
    boot->restored = channel >= 0 &&
                     template_file_copy(&boot->template.file, PART_DISK, boot->disk) &&
                     template_restore(&boot->template, &boot->vmm);
    if (boot->restored)
        return take_fd(&channel);
    if (channel >= 0 && !supervisor->quarantined)
        template_failures_add(boot->template.path, 1, "QEMU did not restore what it had saved");
    /* The next run makes it again: this one's workspace is on its way to the guest's disk. */
    template_discard(&boot->template);
    boot_make_way_for_another_qemu(boot, supervisor, error);
    return -1;
}

static bool find_template(struct boot *boot, const struct image *image)
{
    char disks[sizeof image->digest + VOLUMES_MAX * 24];
    text_format(disks, sizeof disks, "%s", image->digest);
    for (size_t i = 0; i < boot->volumes->count; i++)
        text_format(disks + strlen(disks), 24, " %ju", (uintmax_t)boot->volumes->items[i].size);
    return template_find(&boot->template, boot->machine, disks);
}

static void look_again(struct timer *timer)
{
    (void)timer;
}

/* After a wait the lock is let go at once. If the template is still missing, it cannot be made, and
 * those behind us should not boot one by one. */
static void await_other_maker(struct boot *boot, struct supervisor *supervisor,
                              const struct session *session)
{
    enum {
        LOOK_INTERVAL_MS = 25,
        PATIENCE_MS = 60 * 1000
    };
    struct timer look = {.fire = look_again};
    uint64_t deadline = monotonic_ms() + PATIENCE_MS;
    if (template_lock_try(boot->template.path, &boot->template_lock))
        return;
    do {
        timer_start(supervisor->loop, &look, LOOK_INTERVAL_MS);
        loop_turn(supervisor->loop, false);
    } while (!template_lock_try(boot->template.path, &boot->template_lock) &&
             session_is_open(session) && !supervisor->quarantined && monotonic_ms() < deadline);
    timer_stop(&look);
    close_fd(&boot->template_lock);
}

bool boot_will_save_template(struct boot *boot, struct supervisor *supervisor,
                             const struct session *session, const struct image *image, bool cold)
{
    struct machine *machine = boot->machine;
    if (cold || machine->disk_use == DISK_REOPENED || find_template(boot, image) ||
        !boot->template.path[0])
        return false;
    await_other_maker(boot, supervisor, session);
    machine->becomes_template = !find_template(boot, image) && boot->template.path[0];
    if (!machine->becomes_template)
        close_fd(&boot->template_lock);
    return machine->becomes_template;
}

int boot_start(struct boot *boot, struct supervisor *supervisor, const struct image *image,
               struct error *error)
{
    struct machine *machine = boot->machine;
    if (machine->disk_use == DISK_REOPENED)
        return start_qemu(boot, supervisor, image->fd, NULL, error);
    if (boot->template.file.bytes) {
        int channel = restore(boot, supervisor, image->fd, error);
        if (channel >= 0)
            return channel;
    }
    if (supervisor->quarantined)
        error_set(error, "it was quarantined before it had started");
    if (supervisor->quarantined || supervisor->network.has_link ||
        !make_disk(boot, supervisor, error) ||
        !scratch_format(boot->disk, machine->disk_use == DISK_KEPT, error))
        return -1;
    return start_qemu(boot, supervisor, image->fd, NULL, error);
}

struct greeting {
    struct watch channel;
    bool has_come;
};

static void stop_waiting(struct watch *channel, uint32_t events)
{
    (void)events;
    CONTAINER_OF(channel, struct greeting, channel)->has_come = true;
}

bool boot_save_template_apart(struct boot *boot, struct supervisor *supervisor,
                              const struct session *session, const struct image *image,
                              struct error *error)
{
    uint8_t bytes[GREETING_SIZE];
    struct greeting greeting = {.channel = {.ready = stop_waiting}};
    if ((greeting.channel.fd = boot_start(boot, supervisor, image, error)) < 0)
        return false;
    watch_set(supervisor->loop, &greeting.channel, EPOLLIN);
    bool is_well = true;
    while (!greeting.has_come && is_well && session_is_open(session) && !supervisor->quarantined) {
        loop_turn(supervisor->loop, false);
        is_well = supervisor_check(supervisor, error) && vmm_check(&boot->vmm, error);
    }
    if (is_well && greeting.has_come && !supervisor->quarantined &&
        read_fully(greeting.channel.fd, bytes, sizeof bytes) == sizeof bytes)
        is_well = boot_keep_template(boot, error);
    watch_close(supervisor->loop, &greeting.channel);
    boot->machine->becomes_template = false;
    if (!is_well)
        return false;
    boot_make_way_for_another_qemu(boot, supervisor, error);
    find_template(boot, image);
    return true;
}

bool boot_keep_template(struct boot *boot, struct error *error)
{
    bool is_due = boot->machine->becomes_template;
    boot->machine->becomes_template = false;
    bool goes_on = !is_due || template_save(&boot->template, &boot->vmm, boot->disk, error);
    close_fd(&boot->template_lock);
    return goes_on;
}

void boot_stop(struct boot *boot, bool vm_failed_early)
{
    if (boot->restored && vm_failed_early) {
        template_failures_add(boot->template.path, 1, "a restored guest did not wake");
        template_discard(&boot->template);
    } else if (boot->restored) {
        template_failures_clear(boot->template.path);
    }
    vmm_stop(&boot->vmm);
    close_fd(&boot->disk);
    close_fd(&boot->layer);
    close_fd(&boot->console_log);
    close_fd(&boot->template_lock);
    close_kernel(&boot->kernel);
    disk_chain_close(&boot->under);
    template_file_close(&boot->template.file);
}
