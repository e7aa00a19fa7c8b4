#include "supervisor/boot.h"

#include <fcntl.h>

#include <sys/file.h>

#include "base/lock.h"
#include "vmm/scratch.h"
#include "vmm/template_failures.h"

void boot_init(struct boot *boot, struct machine *machine, const struct attached_volumes *volumes)
{
    boot->volumes = volumes;
    boot->machine = machine;
    boot->disk = boot->console_log = boot->layer = -1;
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
    return lock_disk(boot, error);
}

static int start_qemu(struct boot *boot, struct supervisor *supervisor, int image,
                      struct error *error)
{
    AUTO_CLOSE int channel = -1, vmms_channel = -1, link = -1, vmms_link = -1;
    if (!make_socket_pair(SOCK_STREAM, &channel, &vmms_channel) ||
        !make_socket_pair(SOCK_STREAM, &link, &vmms_link)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    const char *module_disk = boot->machine->kernel.module_disk;
    AUTO_CLOSE int modules = *module_disk ? open(module_disk, O_RDONLY | O_CLOEXEC) : -1;
    if (*module_disk && modules < 0) {
        error_set_errno(error, "cannot open %s", module_disk);
        return -1;
    }
    bool is_kept = boot->machine->disk_use != DISK_THROWN_AWAY;
    struct vmm_devices devices = {
        .channel = vmms_channel, .network = vmms_link, .console_log = boot->console_log};
    vmm_add_disk(&devices, (struct disk){SERIAL_IMAGE, DISK_READ_ONLY, image, -1});
    vmm_add_disk(&devices, (struct disk){SERIAL_SCRATCH, is_kept ? DISK_DURABLE : DISK_UNSYNCED,
                                         boot->disk, -1});
    vmm_add_disk(&devices, (struct disk){SERIAL_WORKSPACE, DISK_READ_ONLY, boot->layer, -1});
    vmm_add_disk(&devices, (struct disk){SERIAL_MODULES, DISK_READ_ONLY, modules, -1});
    struct passed_fds own = {0};
    bool started = attached_volumes_plug(boot->volumes, boot->machine->becomes_template, &devices,
                                         &own, error) &&
                   vmm_start(&boot->vmm, supervisor->loop, boot->machine, &devices, error);
    passed_fds_close(&own);
    if (!started)
        return -1;
    network_attach(&supervisor->network, take_fd(&link));
    return take_fd(&channel);
}

static void make_way_for_another_qemu(struct boot *boot, struct supervisor *supervisor,
                                      struct error *error)
{
    vmm_stop(&boot->vmm);
    while (supervisor->network.has_link && !supervisor->quarantined &&
           supervisor_check(supervisor, error))
        loop_turn(supervisor->loop, false);
}

static int restore(struct boot *boot, struct supervisor *supervisor, int image, struct error *error)
{
    boot->machine->awaits_template = true;
    AUTO_CLOSE int channel =
        make_disk(boot, supervisor, error) ? start_qemu(boot, supervisor, image, error) : -1;
    boot->machine->awaits_template = false;
    boot->restored = channel >= 0 &&
                     template_file_copy(&boot->template.file, PART_DISK, boot->disk) &&
                     template_restore(&boot->template, &boot->vmm);
    if (boot->restored)
        return take_fd(&channel);
    if (channel >= 0 && !supervisor->quarantined)
        template_failures_add(boot->template.path, 1, "QEMU did not restore what it had saved");
    /* The next run makes it again: this one's workspace is on its way to the guest's disk. */
    template_discard(&boot->template);
    make_way_for_another_qemu(boot, supervisor, error);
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

bool boot_will_save_template(struct boot *boot, const struct image *image, bool cold)
{
    struct machine *machine = boot->machine;
    if (cold || machine->disk_use == DISK_REOPENED)
        return false;
    machine->becomes_template = !find_template(boot, image) && boot->template.path[0];
    return machine->becomes_template;
}

int boot_start(struct boot *boot, struct supervisor *supervisor, const struct image *image,
               struct error *error)
{
    struct machine *machine = boot->machine;
    boot->console_log = openat(supervisor->entry.directory, "console.log",
                               O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (machine->disk_use == DISK_REOPENED)
        return start_qemu(boot, supervisor, image->fd, error);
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
    return start_qemu(boot, supervisor, image->fd, error);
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
    make_way_for_another_qemu(boot, supervisor, error);
    find_template(boot, image);
    return true;
}

bool boot_keep_template(struct boot *boot, struct error *error)
{
    bool is_due = boot->machine->becomes_template;
    boot->machine->becomes_template = false;
    return !is_due || template_save(&boot->template, &boot->vmm, boot->disk, error);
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
    template_file_close(&boot->template.file);
}
