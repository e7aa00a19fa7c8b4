/* Going on from saved memory: a paused sandbox's own, or a snapshot's. The disk is the truth, so
 * whatever fails here, the guest still boots. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/sparse_file.h"
#include "base/units.h"
#include "supervisor/run.h"
#include "vmm/device_state.h"

#define SMALL_FILE_MAX (16 * MIB)

enum {
    /* Raise it when QEMU's devices change, or JOB_RESUME, or what a guest is told after that. */
    MACHINE_VERSION = 1
};

static json_t *volume_times(const struct attached_volumes *volumes)
{
    json_t *times = json_array();
    for (size_t i = 0; i < volumes->count; i++) {
        struct stat status = {0};
        fstat(volumes->items[i].disk, &status);
        json_array_append_new(times, json_sprintf("%jd.%09ld", (intmax_t)status.st_mtim.tv_sec,
                                                  status.st_mtim.tv_nsec));
    }
    return times;
}

/* Each is named so that it can follow "another". */
static json_t *what_must_match(const struct sandbox_plan *plan)
{
    const struct machine *machine = &plan->machine;
    return json_pack("{si ss ss si ss so}", "version of Bulkhead", MACHINE_VERSION, "accelerator",
                     accelerator_name(machine->accelerator), "processor", processor_identity().hex,
                     "MTU", machine->mtu, "image", plan->image.digest, "set of volumes",
                     attached_volumes_json(&plan->volumes));
}

json_t *run_machine_facts(const struct run *run)
{
    const struct sandbox_plan *plan = run->plan;
    return json_pack(
        "{so sO? si sI so so sb}", "machine", what_must_match(plan), "program",
        value_at(run->supervisor.entry.record, "program"), "cpus", plan->machine.cpus, "memory",
        (json_int_t)plan->machine.memory, "volumes", volume_times(&plan->volumes), "kernel",
        json_text(plan->machine.kernel.version), "has_workspace_disk", run->boot.layer >= 0);
}

static bool check_machine(const struct run *run, struct error *error)
{
    const char *name;
    json_t *value;
    AUTO_JSON json_t *wanted = what_must_match(run->plan);
    json_object_foreach (wanted, name, value)
        if (!json_equal(value, json_object_get(value_at(run->saved.facts, "machine"), name)))
            return fail(error, "it was saved with another %s", name);
    return true;
}

static void give_up(struct run *run, const struct error *why)
{
    say("the saved memory of %s cannot be used (%s), so it boots from its disk: its files are "
        "whole, and its processes are gone",
        run->origin_name, why->text);
    saved_close(&run->saved);
    run->memory_lost = *why;
}

static void take_saved_size(struct run *run)
{
    struct machine *machine = &run->plan->machine;
    unsigned cpus = (unsigned)number_at(run->saved.facts, "cpus");
    uint64_t memory = (uint64_t)number_at(run->saved.facts, "memory");
    if (cpus != machine->cpus || memory != machine->memory)
        notify("it goes on with the %u processor(s) and %s that it was saved with; another size "
               "needs a boot, after `bulkhead stop`",
               cpus, format_size(memory).text);
    machine->cpus = cpus;
    machine->memory = memory;
}

static bool take_pinned_kernel(struct run *run, const char *origin, struct error *error)
{
    struct kernel *kernel = &run->plan->machine.kernel;
    char saved[PATH_MAX];
    text_format(kernel->version, sizeof kernel->version, "%s", text_at(run->saved.facts, "kernel"));
    return path_join(saved, origin, SAVED_DIRECTORY, error) &&
           path_join(kernel->image, saved, SAVED_KERNEL, error) &&
           path_join(kernel->initrd, saved, SAVED_INITRD, error) &&
           (!value_at(run->saved.facts, "files." SAVED_MODULES) ||
            path_join(kernel->module_disk, saved, SAVED_MODULES, error));
}

bool run_find_saved(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    const struct sandbox_entry *origin = plan_origin(plan);
    struct error why;
    if (!origin || !saved_exists(origin->directory))
        return true;
    text_format(run->origin_name, sizeof run->origin_name, "%s", registry_name(origin->record));
    bool shares = plan->snapshot && !plan->is_unshared;
    if (!saved_open(&run->saved, origin->directory, !shares, &why) || !check_machine(run, &why)) {
        give_up(run, &why);
        return true;
    }
    plan->machine.has_tap = shares;
    take_saved_size(run);
    return take_pinned_kernel(run, origin->path, error);
}

static bool read_saved(const struct run *run, const char *name, struct buffer *out,
                       struct error *error)
{
    AUTO_CLOSE int fd = saved_file(&run->saved, name);
    return read_to_end(fd, SMALL_FILE_MAX, out) || fail_errno(error, "cannot read its %s", name);
}

bool run_recall_network(struct run *run, struct error *error)
{
    struct access *access = &run->plan->access;
    AUTO_BUFFER struct buffer placeholders = {0};
    if (!run->saved.facts)
        return true;
    if (!read_saved(run, SAVED_NAMES, &access->known_names, error) ||
        !read_saved(run, SAVED_AUTHORITY, &access->authority, error) ||
        !read_saved(run, SAVED_PLACEHOLDERS, &placeholders, error))
        return false;
    secrets_recall_placeholders(&access->secrets, buffer_text(&placeholders));
    return true;
}

static bool copy_memory(struct vmm *vmm, int saved, struct error *error)
{
    AUTO_CLOSE int memory = vmm_await_memory(vmm, error);
    return memory >= 0 && (sparse_copy(saved, memory) || fail_errno(error, "cannot copy it"));
}

/* Returns our end of the guest's channel, or -1. The guest does not run yet. */
static int load(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    struct boot *boot = &run->boot;
    AUTO_BUFFER struct buffer devices = {0};
    AUTO_JSON json_t *volumes = volume_times(&plan->volumes);
    AUTO_CLOSE int memory = saved_file(&run->saved, SAVED_MEMORY);
    if (!json_equal(volumes, value_at(run->saved.facts, "volumes"))) {
        error_set(error, "a volume has been written since");
        return -1;
    }
    if (!read_saved(run, SAVED_DEVICES, &devices, error))
        return -1;
    const struct saved_machine saved = {.directory = run->saved.directory,
                                        .shared_memory = plan->machine.has_tap ? memory : -1,
                                        .has_workspace_disk =
                                            flag_at(run->saved.facts, "has_workspace_disk")};
    AUTO_CLOSE int channel = boot_await_saved(boot, &run->supervisor, &plan->image, &saved, error);
    boot->vmm.monitor.timeout_ms = QEMU_TIMEOUT_MS;
    if (channel < 0 || (!plan->machine.has_tap && !copy_memory(&boot->vmm, memory, error)) ||
        !vmm_load_devices(&boot->vmm, &devices, error))
        return -1;
    return take_fd(&channel);
}

static int boot_from_disk(struct run *run, struct error *error)
{
    return saved_discard(run->supervisor.entry.directory, error)
               ? boot_start(&run->boot, &run->supervisor, &run->plan->image, error)
               : -1;
}

int run_resume(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    struct error why;
    if (!run->saved.facts)
        return boot_from_disk(run, error);
    int channel = load(run, &why);
    if (channel >= 0) {
        plan->session.job.kind = JOB_RESUME;
        plan->session.job.is_thrown_away = !plan->name;
        run->is_resumed = true;
        return channel;
    }
    boot_make_way_for_another_qemu(&run->boot, &run->supervisor, error);
    if (run->supervisor.quarantined)
        error_set(error, "it was quarantined before it had started");
    if (run->supervisor.quarantined || run->supervisor.network.has_link)
        return -1;
    give_up(run, &why);
    return kernel_prepare(plan->kernel_choice, &plan->machine.kernel, error)
               ? boot_from_disk(run, error)
               : -1;
}

/* The job is on its way by now, so that init gives the guest its own randomness at once. */
bool run_wake_resumed(struct run *run, struct error *error)
{
    if (!run->is_resumed)
        return true;
    saved_close(&run->saved);
    return saved_discard(run->supervisor.entry.directory, error) &&
           (vmm_continue(&run->boot.vmm) || fail(error, "QEMU did not go on with the saved guest"));
}
