#include "vmm/template.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/digest.h"
#include "jail/launch.h"
#include "vmm/device_state.h"
#include "vmm/template_failures.h"
#include "vmm/template_lock.h"

static bool work_out_key(const struct machine *machine, const char *image_digest,
                         struct digest *key)
{
    char shape[1024], qemu[PATH_MAX], gate[PATH_MAX];
    struct utsname host;
    struct error ignored;
    INVARIANT(uname(&host) == 0);
    text_format(shape, sizeof shape, "%d %u %ju %ju %d %u %d %s %s %s", machine->accelerator,
                machine->cpus, (uintmax_t)machine->memory, (uintmax_t)machine->disk,
                machine->disk_use, machine->mtu, jail_layers_found(NULL).namespaces, host.release,
                processor_identity().hex, image_digest);

    const char *const files[] = {qemu, gate, "/proc/self/exe", machine->kernel.image,
                                 machine->kernel.initrd};
    *key = digest_of(shape, strlen(shape));
    if (!qemu_find(qemu, &ignored) || !own_program("bulkhead-gate", gate, &ignored))
        return false;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct stat status;
        if (stat(files[i], &status) < 0)
            return false;
        text_format(shape, sizeof shape, "%s %ju %jd %jd.%ld", key->hex, (uintmax_t)status.st_ino,
                    (intmax_t)status.st_size, (intmax_t)status.st_mtim.tv_sec,
                    status.st_mtim.tv_nsec);
        *key = digest_of(shape, strlen(shape));
    }
    return true;
}

bool template_find(struct vm_template *template, const struct machine *machine,
                   const char *image_digest)
{
    char directory[PATH_MAX];
    struct digest key;
    struct error ignored;
    if (!work_out_key(machine, image_digest, &key) ||
        !home_directory(HOME_CACHE, "templates", directory, &ignored) ||
        !path_join(template->path, directory, key.hex, &ignored) ||
        template_is_given_up(template->path))
        template->path[0] = '\0';
    AUTO_CLOSE int fd = open(template->path, O_RDONLY | O_CLOEXEC);
    futimens(fd, NULL); /* the one used longest ago goes first */
    if (fd >= 0 && !template_file_open(&template->file, fd))
        template_discard(template);
    return template->file.bytes != NULL;
}

/* These waits are outside the event loop, where the sandbox's deadline cannot end them. */
static int timeout_of(const struct vm_template *template)
{
    enum {
        LEAST_MS = 5 * 1000,
        MOST_MS = 60 * 1000
    };
    return template->timeout_ms ? (int)MIN(MAX(template->timeout_ms, LEAST_MS), MOST_MS) : MOST_MS;
}

bool template_restore(struct vm_template *template, struct vmm *vmm)
{
    struct error ignored;
    AUTO_BUFFER struct buffer devices = {0};
    vmm->monitor.timeout_ms = timeout_of(template);
    AUTO_CLOSE int memory = vmm_await_memory(vmm, &ignored);
    bool restored = memory >= 0 && template_file_copy(&template->file, PART_MEMORY, memory) &&
                    template_file_read_devices(&template->file, &devices) &&
                    vmm_load_devices(vmm, &devices, &ignored) && vmm_continue(vmm);
    template_file_close(&template->file);
    return restored;
}

void templates_prune(int directory)
{
    for (;;) {
        AUTO_STRINGS struct strings names = {0};
        const char *oldest = NULL;
        struct stat status, oldest_status = {0};
        uint64_t total = 0;
        if (!list_directory(directory, ".", &names))
            return;
        for (size_t i = 0; i < names.count; i++) {
            if (fstatat(directory, names.items[i], &status, 0) < 0 || !S_ISREG(status.st_mode))
                continue;
            total += (uint64_t)status.st_size;
            if (!oldest || status.st_mtime < oldest_status.st_mtime) {
                oldest = names.items[i];
                oldest_status = status;
            }
        }
        if (!oldest || total <= TEMPLATES_SIZE_MAX || unlinkat(directory, oldest, 0) < 0)
            return;
    }
}

static bool store(const char *path, const char *parent, int memory, int disk,
                  const struct buffer *devices, struct error *error)
{
    AUTO_STAGING struct staging staging = {.lock = -1};
    char staged[PATH_MAX];
    if (!staging_open(&staging, parent, error) || !path_join(staged, staging.path, "new", error))
        return false;
    AUTO_CLOSE int fd = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && template_file_write(fd, memory, disk, devices) &&
            rename(staged, path) == 0) ||
           fail_errno(error, "cannot write in %s", parent);
}

bool template_save(const struct vm_template *template, struct vmm *vmm, int disk,
                   struct error *error)
{
    char parent[PATH_MAX];
    text_format(parent, sizeof parent, "%s", template->path);
    path_to_parent(parent);
    AUTO_CLOSE int directory = template->path[0] ? open_directory(AT_FDCWD, parent) : -1;
    struct monitor *monitor = &vmm->monitor;
    monitor->timeout_ms = timeout_of(template);
    AUTO_BUFFER struct buffer devices = {0};
    /* Of many runs that have booted for the same template, one saves and the others go on. */
    AUTO_CLOSE int lock = -1;
    if (directory < 0 || !template_lock_try(template->path, &lock) || path_exists(template->path))
        return true;
    AUTO_CLOSE int memory = vmm_open_memory(vmm, O_RDONLY, error);
    if (memory < 0) {
        template_failures_add(template->path, 1, error->text);
        return true;
    }
    if (vmm_stop_and_save_devices(vmm, &devices, error) &&
        store(template->path, parent, memory, disk, &devices, error)) {
        templates_prune(directory);
    } else {
        bool will_recur = monitor->complaint[0] || devices.length > DEVICE_STATE_MAX;
        template_failures_add(template->path, will_recur ? TEMPLATE_FAILURES_MAX : 1, error->text);
    }
    return vmm_continue(vmm) ||
           fail(error, "QEMU did not go on after a template was taken; --cold takes none");
}

void template_discard(struct vm_template *template)
{
    template_file_close(&template->file);
    unlink(template->path);
}
