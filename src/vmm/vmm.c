#include "vmm/vmm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jail/launch.h"
#include "qemu_shim/shim.h"
#include "vmm/private_memory.h"
#include "vmm/top_layer.h"

enum {
    CHANNEL_FD = 3,
    CONSOLE_FD,
    MONITOR_FD,
    MEMORY_FD, /* only without namespaces */
    FIRST_DISK_FD
};

#define MEMORY_PER_CPU (16 * MIB) /* a thread's stack, and its tables */
#define MEMORY_PER_DISK \
    (512 * MIB) /* each of 256 requests has a stack of 1 MiB, and may have a copy */
#define CONSOLE_LOG_MAX MIB
#define OPTION(argv, name, ...) (strings_add(argv, name), strings_add_format(argv, __VA_ARGS__))

/* Each of these is code in the host's kernel that a guest could run. docs/security.md says what is
 * left, and why. */
static void add_kvm(struct strings *argv)
{
    /* Of the interrupt controllers and timers, only the local APIC stays in the kernel. */
    OPTION(argv, "-accel", "kvm,kernel-irqchip=split");
    /* Unless told to enforce it, KVM serves a paravirtual feature that it did not offer. */
    OPTION(argv, "-cpu",
           "host,vmx=off,svm=off,pmu=off,intel-pt=off,sgx=off,kvm-pv-enforce-cpuid=on,"
           "kvm-asyncpf=off,kvm-asyncpf-int=off,kvm-steal-time=off,kvm-pv-eoi=off,kvm-pv-ipi=off,"
           "kvm-pv-tlb-flush=off,kvm-pv-sched-yield=off,kvm-poll-control=off,"
           "kvm-msi-ext-dest-id=off");
}

static void add_tcg(struct strings *argv)
{
    OPTION(argv, "-accel", "tcg,tb-size=256");
    /* With ERMS the guest copies by `rep movsb`, which TCG runs a byte at a time. */
    /* A newer QEMU also has FSRM, and with that but no ERMS, Linux 6.1 hangs as it boots. */
    OPTION(argv, "-cpu", "max,svm=off,erms=off,fsrm=off");
}

static void add_machine(struct strings *argv, const struct machine *machine)
{
    bool kvm = machine->accelerator == ACCEL_KVM;
    /* The stock kernel finds virtio-mmio devices only through ACPI. */
    /* Under KVM microvm leaves out the real-time clock, for which each boot would then wait. */
    /* Linux leaves the PIT as the firmware set it, waking an idle QEMU 36 times a second. */
    OPTION(argv, "-M", "microvm,acpi=on,rtc=on,smm=off,pit=off,memory-backend=ram%s",
           kvm ? ",pic=off" : "");
    /* An option ROM and a device by which QEMU and KVM patch the code of 32-bit Windows. */
    OPTION(argv, "-global", "apic-common.vapic=off");
    if (kvm)
        add_kvm(argv);
    else
        add_tcg(argv);
    /* For one possible processor TCG drops the guest's barriers, and the gate would lose kicks. */
    OPTION(argv, "-smp", "%u,maxcpus=%u", machine->cpus, MAX(machine->cpus, kvm ? 1U : 2U));
    OPTION(argv, "-m", "%juM", (uintmax_t)(machine->memory / MIB));
    /* From 8.1 on, QEMU leaves memory out of a template only if it is a file with a name. */
    char memory[32] = JAIL_MEMORY_FILE;
    if (!jail_layers_found(NULL).namespaces)
        text_format(memory, sizeof memory, "/proc/self/fd/%d", MEMORY_FD);
    OPTION(argv, "-object", "memory-backend-file,id=ram,share=on,mem-path=%s,size=%juM", memory,
           (uintmax_t)(machine->memory / MIB));
    if (machine->awaits_devices) {
        OPTION(argv, "-incoming", "defer");
        /* Else QEMU sends frames of its own to a tap, to announce that the guest has moved. */
        OPTION(argv, "-global", "migration.announce-rounds=0");
    }
    OPTION(argv, "-display", "none");
    OPTION(argv, "-sandbox",
           "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    strings_add(argv, "-nodefaults");
    strings_add(argv, "-no-user-config");
    strings_add(argv, "-no-reboot");
}

/* Emulated timers are too uneven for Linux to measure its speed by, so it is told.
 *
 * Linux patches its own code as it boots. Before QEMU 8.1, TCG may keep what another processor has
 * translated halfway through a patch, and the guest panics. So init starts the others later. */
static void format_tcg_parameters(char *text, size_t size, const struct machine *machine)
{
    enum {
        MS_PER_JIFFY = 4
    };
    uintmax_t khz = tsc_khz();
    text_format(text, size, " tsc_early_khz=%ju lpj=%ju tsc=reliable no_timer_check%s", khz,
                khz * MS_PER_JIFFY, machine->cpus > 1 ? " maxcpus=1 noreplace-smp" : "");
}

static void add_kernel(struct strings *argv, const struct machine *machine)
{
    char for_tcg[128] = "";
    if (machine->accelerator == ACCEL_TCG && !machine->awaits_devices)
        format_tcg_parameters(for_tcg, sizeof for_tcg, machine);
    OPTION(argv, "-kernel", "%s", machine->kernel.image);
    OPTION(argv, "-initrd", "%s", machine->kernel.initrd);
    /* Free memory goes back in blocks of 128 KiB: of the usual 2 MiB, a third stay pinned. */
    OPTION(argv, "-append",
           "console=ttyS0 quiet reboot=t panic=-1 cryptomgr.notests "
           "page_reporting.page_reporting_order=5%s %s=%d%s",
           for_tcg, DISK_USE_VARIABLE, machine->disk_use,
           machine->becomes_template ? " " TEMPLATE_VARIABLE "=1" : "");
}

/* The descriptors that QEMU is given, each under its index. */
struct descriptors {
    int fds[SPAWN_FDS_MAX];
    size_t count;
};

/* Appends the options by which a drive opens it. Each layer lies `depth` beneath the top one. */
static void add_layer(struct strings *argv, struct descriptors *given, int fd, size_t depth,
                      bool is_lowest, struct buffer *drive)
{
    char prefix[(DISK_CHAIN_MAX + 2) * sizeof "backing."] = "", options[4 * sizeof prefix + 128];
    size_t number = given->count++;
    given->fds[number] = fd;
    OPTION(argv, "-add-fd", "fd=%zu,set=%zu", number, number);
    for (char *end = prefix; depth > 0; depth--)
        end = stpcpy(end, "backing.");
    text_format(options, sizeof options,
                ",%sdriver=%s,%sfile.filename=/dev/fdset/%zu,%sfile.locking=off,"
                "%sfile.drop-cache=off",
                prefix, is_lowest ? "raw" : "qcow2", prefix, number, prefix, prefix);
    buffer_append(drive, options, strlen(options));
}

/* Every layer is named, so none is ever looked for where another's header says. */
static void add_disk(struct strings *argv, struct descriptors *given, const struct disk *disk)
{
    /* The VM pauses on a host error, which the guest's command would take for its own failure. */
    static const char *const modes[] = {
        [DISK_READ_ONLY] = "read-only=on",
        [DISK_UNSYNCED] = "cache=unsafe,werror=stop",
        [DISK_DURABLE] = "cache=writeback,werror=stop",
        [DISK_UNDER_LAYER] = "cache=unsafe,werror=stop",
    };
    AUTO_BUFFER struct buffer layers = {0};
    size_t depth = 0, beneath = disk->under ? disk->under->count : 0;
    bool gives_room_back =
        beneath == 0 && (disk->mode == DISK_UNSYNCED || disk->mode == DISK_DURABLE);
    if (disk->mode == DISK_UNDER_LAYER)
        add_layer(argv, given, disk->top_layer, depth++, false, &layers);
    add_layer(argv, given, disk->fd, depth++, beneath == 0, &layers);
    while (beneath-- > 0)
        add_layer(argv, given, disk->under->fds[beneath], depth++, beneath == 0, &layers);
    OPTION(argv, "-drive", "id=%s,if=none,auto-read-only=off,rerror=stop,%s%s%s", disk->serial,
           modes[disk->mode], gives_room_back ? ",discard=unmap" : "", buffer_text(&layers));
    OPTION(argv, "-device", "virtio-blk-device,drive=%s,serial=%s", disk->serial, disk->serial);
}

static void add_network_card(struct strings *argv, const struct machine *machine)
{
    if (machine->has_tap) {
        OPTION(argv, "-netdev", "tap,id=network,fd=0");
    } else {
        /* The jail turns this "connection" into descriptor 0. */
        OPTION(argv, "-chardev", "socket,id=gate,path=/gate");
        OPTION(argv, "-netdev", "vhost-user,id=network,chardev=gate");
    }
    /* Without a control queue the guest cannot change offloads behind the gate's back. */
    OPTION(argv, "-device",
           "virtio-net-device,netdev=network,ctrl_vq=off,ctrl_rx=off,ctrl_vlan=off,"
           "ctrl_rx_extra=off,ctrl_mac_addr=off,ctrl_guest_offloads=off,"
           "guest_announce=off,rx_queue_size=1024,host_mtu=%u",
           machine->mtu);
}

static void add_devices(struct strings *argv, struct descriptors *given,
                        const struct machine *machine, const struct vmm_devices *devices)
{
    OPTION(argv, "-global", "virtio-mmio.force-legacy=false");
    for (size_t i = 0; i < devices->disk_count; i++)
        add_disk(argv, given, &devices->disks[i]);
    OPTION(argv, "-chardev", "socket,id=channel,fd=%d", CHANNEL_FD);
    OPTION(argv, "-device", "virtio-serial-device,max_ports=2");
    OPTION(argv, "-device", "virtserialport,chardev=channel,nr=1");
    if (machine->mtu)
        add_network_card(argv, machine);
    /* By this the guest names memory that it has freed. Nobody ever asks it for any. */
    if (machine->disk_use != DISK_READ)
        OPTION(argv, "-device", "virtio-balloon-device,free-page-reporting=on");
    OPTION(argv, "-chardev", "socket,id=console,fd=%d", CONSOLE_FD);
    OPTION(argv, "-serial", "chardev:console");
    OPTION(argv, "-chardev", "socket,id=monitor,fd=%d", MONITOR_FD);
    OPTION(argv, "-mon", "chardev=monitor,mode=control");
}

static bool prepare_jail(struct launch *launch, const struct machine *machine,
                         const struct vmm_devices *devices, struct error *error)
{
    if (!qemu_launch(launch, error))
        return false;
    launch_grant(launch, machine->kernel.image, JAIL_READ);
    launch_grant(launch, machine->kernel.initrd, JAIL_READ);
    if (machine->accelerator == ACCEL_KVM)
        launch_grant(launch, "/dev/kvm", JAIL_DEVICE);
    launch->jail.max_file_size =
        machine->disk_use == DISK_READ ? TOP_LAYER_MAX : MAX(machine->disk, devices->largest_file);
    launch->jail.more_memory =
        machine->memory + machine->cpus * MEMORY_PER_CPU + devices->disk_count * MEMORY_PER_DISK;
    launch->jail.memory_file_size = machine->memory - machine->memory % MIB;
    return true;
}

/* QEMU saves no machine unless it could make shared memory as it started, for which a file in
 * TMPDIR will do. With namespaces that lies beside the guest's memory, in a file system that holds
 * no more. Without, the memory is a sealed file of ours, and TMPDIR is taken away in time. */
static bool provide_memory(struct vmm *vmm, struct launch *launch, int *memory, struct error *error)
{
    char parent[PATH_MAX];
    vmm->has_memory_file = launch->jail.layers.namespaces;
    if (vmm->has_memory_file) {
        strings_add(&launch->env, "TMPDIR=" JAIL_MEMORY_DIRECTORY);
        return true;
    }
    *memory = memfd_create("guest", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*memory < 0 || ftruncate(*memory, (off_t)launch->jail.memory_file_size) < 0 ||
        fcntl(*memory, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return fail_errno(error, "cannot make the guest's memory");
    /* On a full disk the machine still runs, so that a sandbox's files can be read. */
    if (!home_directory(HOME_STATE, "starting", parent, error) ||
        !staging_open(&vmm->temporary, parent, error))
        return true;
    launch_grant(launch, vmm->temporary.path, JAIL_CREATE);
    strings_add_format(&launch->env, "TMPDIR=%s", vmm->temporary.path);
    return true;
}

/* The descriptor can only read, so not even a QEMU that is taken over can change the snapshot. */
static bool provide_shim(struct vmm *vmm, struct launch *launch, struct descriptors *given,
                         const struct vmm_devices *devices, struct error *error)
{
    char shim[PATH_MAX];
    if (!own_program(SHIM_FILE, shim, error))
        return false;
    if (strpbrk(shim, " :"))
        return fail(error,
                    "%s cannot be loaded from a path with a blank or a colon; move "
                    "Bulkhead, or pass --no-sharing",
                    shim);
    launch_grant(launch, shim, JAIL_READ);
    strings_add_format(&launch->env, "LD_PRELOAD=%s", shim);
    if (!devices->shared_memory)
        return true;
    if ((vmm->shared_memory = fcntl(*devices->shared_memory, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_errno(error, "cannot hold the snapshot's memory");
    vmm->shares_memory = true;
    /* QEMU asks for them even for small tables, which would cost each clone some MiB. */
    launch->jail.has_no_huge_pages = true;
    strings_add_format(&launch->env, SHIM_MEMORY_VARIABLE "=%zu", given->count);
    given->fds[given->count++] = vmm->shared_memory;
    return true;
}

bool vmm_start(struct vmm *vmm, struct loop *loop, const struct machine *machine,
               const struct vmm_devices *devices, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int console = -1, monitor = -1, errors = -1, memory = -1;
    int ours;
    enum board board;
    if (!qemu_board(&board, error) || !prepare_jail(&launch, machine, devices, error) ||
        !provide_memory(vmm, &launch, &memory, error) ||
        (errors = helper_prepare(&vmm->qemu, loop, error)) < 0)
        return false;
    if (!make_socket_pair(SOCK_STREAM, &ours, &console))
        return fail_errno(error, "cannot make a socket pair");
    tail_reader_open(&vmm->console, loop, ours);
    vmm->console.copy_fd = devices->console_log;
    vmm->console.copy_room = CONSOLE_LOG_MAX;
    if (!make_socket_pair(SOCK_STREAM, &ours, &monitor) || !monitor_open(&vmm->monitor, loop, ours))
        return fail_errno(error, "cannot make a socket pair");
    struct descriptors given = {.fds = {devices->network, -1, errors}, .count = FIRST_DISK_FD};
    given.fds[CHANNEL_FD] = devices->channel;
    given.fds[CONSOLE_FD] = console;
    given.fds[MONITOR_FD] = monitor;
    given.fds[MEMORY_FD] = memory;
    if (machine->has_tap && !provide_shim(vmm, &launch, &given, devices, error))
        return false;
    add_machine(&launch.argv, machine);
    add_kernel(&launch.argv, machine);
    add_devices(&launch.argv, &given, machine, devices);
    if (board == BOARD_Q35)
        qemu_move_to_q35(&launch.argv);
    return child_spawn(launch_ready(&launch, given.fds, given.count), &vmm->qemu.child, error) &&
           helper_watch(&vmm->qemu, error);
}

bool vmm_ran_out_of_memory(const struct vmm *vmm)
{
    static const char words[] = "deadlocked on memory";
    const struct tail *tail = &vmm->console.tail;
    return vmm->qemu.ended && memmem(tail->bytes, tail->length, words, strlen(words));
}

bool vmm_check(struct vmm *vmm, struct error *error)
{
    const struct monitor *monitor = &vmm->monitor;
    char line[300];
    /* QEMU answers once it has started, long before a guest has booted. */
    if (monitor->unanswered == 0)
        staging_discard(&vmm->temporary);
    if (monitor->disk_is_full)
        return fail_as(ERROR_NO_SPACE, error,
                       "the host's disk is full; free some space in Bulkhead's state directory, "
                       "or move it with BULKHEAD_HOME");
    if (monitor->is_paused && !monitor->has_shut_down && !vmm->is_held)
        return fail(error, "QEMU paused the VM: %s",
                    monitor->disk_failed ? "the host's disk gave an error"
                                         : "it cannot go on running it");
    if (!vmm->qemu.ended)
        return true;
    tail_reader_close(&vmm->console);
    if (helper_failed(&vmm->qemu))
        return helper_explain(&vmm->qemu, "QEMU failed", error);
    if (!*tail_line(&vmm->console.tail, "bulkhead: ", line, sizeof line))
        tail_line(&vmm->console.tail, "Kernel panic", line, sizeof line);
    const char *own_words = strstr(line, "bulkhead: ");
    return fail(error, "the VM stopped before the command had ended%s%s", *line ? ": " : "",
                own_words ? own_words + strlen("bulkhead: ") : line);
}

int vmm_open_memory(const struct vmm *vmm, int mode, struct error *error)
{
    char path[64];
    if (vmm->shares_memory)
        return private_memory_copy(vmm->qemu.child.pid, vmm->shared_memory, error);
    if (vmm->has_memory_file)
        text_format(path, sizeof path, "/proc/%d/root" JAIL_MEMORY_FILE, vmm->qemu.child.pid);
    else
        text_format(path, sizeof path, "/proc/%d/fd/%d", vmm->qemu.child.pid, MEMORY_FD);
    AUTO_CLOSE int memory =
        open(path, mode | O_CLOEXEC | (vmm->has_memory_file ? O_NOFOLLOW : O_NONBLOCK));
    /* Only memory has seals, whatever QEMU has put there meanwhile. */
    if (memory >= 0 && (vmm->has_memory_file || fcntl(memory, F_GET_SEALS) > 0))
        return take_fd(&memory);
    error_set(error, "cannot open the guest's memory through /proc; QEMU may have ended");
    return -1;
}

void vmm_stop(struct vmm *vmm)
{
    helper_stop(&vmm->qemu, 0);
    staging_discard(&vmm->temporary);
    tail_reader_close(&vmm->console);
    monitor_close(&vmm->monitor);
    if (vmm->shares_memory)
        close_fd(&vmm->shared_memory);
    vmm->shares_memory = vmm->is_held = false;
}
