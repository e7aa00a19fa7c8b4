#include "supervisor/boot.h"

#include <fcntl.h>

#include "supervisor/scratch.h"

void boot_init(struct boot *boot, struct machine *machine)
{
    boot->machine = machine;
    boot->disk = boot->console_log = -1;
}

/* It has a name even if the sandbox has none, so that a quarantine can keep it. */
static bool make_disk(struct boot *boot, const struct station *station, struct error *error)
{
    char path[PATH_MAX];
    close_fd(&boot->disk);
    return path_join(path, station->entry.path, "disk", error) &&
           (boot->disk = scratch_create(path, boot->machine->disk, error)) >= 0;
}

static int start_qemu(struct boot *boot, struct station *station, int image, struct error *error)
{
    AUTO_CLOSE int channel = -1, vmms_channel = -1, link = -1, vmms_link = -1;
    if (!make_socket_pair(SOCK_STREAM, &channel, &vmms_channel) ||
        !make_socket_pair(SOCK_STREAM, &link, &vmms_link)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    const struct vmm_fds fds = {image, boot->disk, vmms_channel, vmms_link, boot->console_log};
    if (!vmm_start(&boot->vmm, station->loop, boot->machine, fds, error))
        return -1;
    network_attach(&station->network, take_fd(&link));
    return take_fd(&channel);
}

static int restore(struct boot *boot, struct station *station, int image, struct error *error)
{
    boot->machine->awaits_template = true;
    AUTO_CLOSE int channel =
        make_disk(boot, station, error) ? start_qemu(boot, station, image, error) : -1;
    boot->machine->awaits_template = false;
    boot->restored = channel >= 0 &&
                     template_file_copy(&boot->template.file, PART_DISK, boot->disk) &&
                     template_restore(&boot->template, &boot->vmm);
    if (boot->restored)
        return take_fd(&channel);
    template_discard(&boot->template);
    vmm_stop(&boot->vmm);
    while (station->network.has_link && !station->quarantined && station_check(station, error))
        loop_turn(station->loop, false);
    return -1;
}

int boot_start(struct boot *boot, struct station *station, const struct image *image, int old_disk,
               bool cold, struct error *error)
{
    int channel = -1;
    boot->console_log =
        openat(station->entry.directory, "console.log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (old_disk >= 0) {
        boot->disk = fcntl(old_disk, F_DUPFD_CLOEXEC, 0);
        return start_qemu(boot, station, image->fd, error);
    }
    if (!cold && template_find(&boot->template, boot->machine, image->digest) &&
        (channel = restore(boot, station, image->fd, error)) >= 0)
        return channel;
    boot->machine->becomes_template = !cold;
    if (station->quarantined)
        error_set(error, "it was quarantined before it had started");
    return !station->quarantined && !station->network.has_link && make_disk(boot, station, error) &&
                   scratch_format(boot->disk, boot->machine->keeps_disk, error)
               ? start_qemu(boot, station, image->fd, error)
               : -1;
}

bool boot_keep_template(struct boot *boot, struct error *error)
{
    return boot->restored || template_save(&boot->template, &boot->vmm, boot->disk, error);
}

void boot_stop(struct boot *boot, bool vm_failed_early)
{
    if (boot->restored && vm_failed_early)
        template_discard(&boot->template);
    vmm_stop(&boot->vmm);
    close_fd(&boot->disk);
    close_fd(&boot->console_log);
}
