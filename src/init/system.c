#include "init/system.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "init/containers.h"
#include "init/modules.h"

#define HOSTS "::1 localhost\n127.0.0.1 localhost "
#define SECOND_NS UINT64_C(1000000000)
#define RESOLVER "nameserver 198.19.255.1\n"

enum {
    DEVICE_WAIT_MS = 20 * 1000,
    DEVICES_MAX = 24, /* as microvm has */
    WARMED_MAX = 2 * MIB,
    WIPED_SIZE = 32 * MIB
};

/* The port appears a moment after its driver, under a number that depends on the other devices. */
static int open_port(struct error *error)
{
    bool has_devices = path_exists("/dev/vda");
    for (int waited = 0; has_devices && waited < DEVICE_WAIT_MS; waited++) {
        for (int device = 0; device < DEVICES_MAX; device++) {
            char path[32];
            text_format(path, sizeof path, "/dev/vport%dp1", device);
            int fd = open(path, O_RDWR | O_CLOEXEC);
            if (fd >= 0)
                return fd;
        }
        usleep(1000);
    }
    error_set(error, "the guest kernel found no virtio devices; it needs ACPI, virtio_mmio, "
                     "virtio_blk and virtio_console");
    return -1;
}

int system_boot(struct error *error)
{
    static const struct mount_point devices = {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL};
    return mount_all(&devices, 1, error) && modules_load_for_boot(error) ? open_port(error) : -1;
}

/* Whatever the image has there may be a link to nowhere. */
static bool put_file(const char *path, const char *text, struct error *error)
{
    unlink(path);
    return write_file(path, text, strlen(text), 0644, error);
}

static bool mount_kernel_interfaces(struct error *error)
{
    const unsigned long plain = MS_NOSUID | MS_NODEV;
    const struct mount_point points[] = {
        {"proc", "/proc", "proc", plain | MS_NOEXEC, NULL},
        {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
        {"tmpfs", "/dev/shm", "tmpfs", plain, "mode=1777"},
        {"sysfs", "/sys", "sysfs", plain | MS_NOEXEC, NULL},
        {"cgroup2", "/sys/fs/cgroup", "cgroup2", plain | MS_NOEXEC, NULL},
    };
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    /* A reader needs only the first. */
    if (!mount_all(points, disk_use() == DISK_READ ? 1 : COUNT_OF(points), error))
        return false;
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return fail_errno(error, "cannot make %s in the guest", links[i][1]);
    return true;
}

bool system_write_back_soon(struct error *error)
{
    return write_file("/proc/sys/vm/dirty_expire_centisecs", "100", 3, 0, error) &&
           write_file("/proc/sys/vm/dirty_writeback_centisecs", "100", 3, 0, error);
}

/* The kernel's own are old, or go by the size of memory. All processes inherit init's limit, and
 * PAM goes back to it. The soft one stays where a loop that closes every descriptor is still quick.
 */
static void raise_limits(void)
{
    static const char *const settings[][2] = {
        {"/proc/sys/fs/file-max", "16777216"},
        {"/proc/sys/fs/inotify/max_user_watches", "1048576"},
        {"/proc/sys/fs/inotify/max_user_instances", "8192"},
        {"/proc/sys/fs/inotify/max_queued_events", "65536"},
        {"/proc/sys/vm/max_map_count", "1048576"},
    };
    struct error ignored; /* a kernel of the user's own may lack one */
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        (void)!write_file(settings[i][0], settings[i][1], strlen(settings[i][1]), 0, &ignored);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = 65536, .rlim_max = 1048576});
}

/* What an earlier run made of it stays. A crash may have left it empty. */
static void restore_file(const char *path, const char *text)
{
    struct stat status;
    struct error error;
    if ((lstat(path, &status) < 0 || status.st_size == 0) && !put_file(path, text, &error))
        say("%s", error.text);
}

static bool has_machine_id;

bool system_mount_root(struct error *error)
{
    if (!disks_enter_root(error) || !mount_kernel_interfaces(error))
        return false;
    containers_prepare();
    if (disk_use() == DISK_READ)
        return true;
    if (disk_is_kept() && !system_write_back_soon(error))
        return false;
    raise_limits();
    mkdir("/etc", 0755);
    mkdir("/root", 0700);
    mkdir("/run", 0755);
    mkdir("/tmp", 01777);
    modules_offer();
    if (disk_use() == DISK_REOPENED)
        return true;
    has_machine_id = path_exists("/etc/machine-id");
    return put_file("/etc/hosts", HOSTS "\n", error) &&
           put_file("/etc/resolv.conf", RESOLVER, error);
}

static void warm_caches(void)
{
    static const char *const used_by_most[] = {"/bin/sh", "/etc/passwd", "/etc/group"};
    for (size_t i = 0; i < COUNT_OF(used_by_most); i++) {
        AUTO_CLOSE int fd = open(used_by_most[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        char bytes[16 * KIB];
        for (size_t total = 0; total < WARMED_MAX && read(fd, bytes, sizeof bytes) > 0;)
            total += sizeof bytes;
    }
}

/* What the boot has freed is handed out first, and is zeroed then. A template leaves zeros out. */
static void wipe_free_memory(void)
{
    uint8_t *pages =
        mmap(NULL, WIPED_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return;
    madvise(pages, WIPED_SIZE, MADV_NOHUGEPAGE);
    madvise(pages, WIPED_SIZE, MADV_POPULATE_WRITE);
    munmap(pages, WIPED_SIZE);
}

void system_prepare_template(void)
{
    warm_caches();
    wipe_free_memory();
}

static bool set_clock(uint64_t unix_time_ns)
{
    const struct timespec now = {(time_t)(unix_time_ns / SECOND_NS),
                                 (long)(unix_time_ns % SECOND_NS)};
    return clock_settime(CLOCK_REALTIME, &now) == 0;
}

/* The host's reading is old when it arrives, and would turn back a clock that is right. */
void system_follow_clock(uint64_t unix_time_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t own = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
    if (own < unix_time_ns || own > unix_time_ns + SECOND_NS)
        set_clock(unix_time_ns);
}

bool system_set_clock_and_seed(const struct job *job, struct error *error)
{
    struct {
        int bits, size;
        uint8_t bytes[SEED_SIZE];
    } entropy = {8 * SEED_SIZE, SEED_SIZE, {0}};
    memcpy(entropy.bytes, job->seed, SEED_SIZE);
    AUTO_CLOSE int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return (set_clock(job->unix_time_ns) && ioctl(random, RNDADDENTROPY, &entropy) == 0 &&
            ioctl(random, RNDRESEEDCRNG) == 0) ||
           fail_errno(error, "cannot set the guest's clock and random seed");
}

/* Writing in place is the cheapest way, and this is on the path of every start. */
static bool rewrite(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && pwrite(fd, text, strlen(text), 0) == (ssize_t)strlen(text);
}

static void renew_machine_id(void)
{
    uint8_t machine[16];
    char line[2 * sizeof machine + 2];
    random_fill(machine, sizeof machine);
    text_hex(line, machine, sizeof machine);
    memcpy(line + 2 * sizeof machine, "\n", 2);
    rewrite("/etc/machine-id", line);
}

static bool set_host_name(const struct job *job, struct error *error)
{
    return sethostname(job->host_name, strlen(job->host_name)) == 0 ||
           fail_errno(error, "cannot name the guest");
}

/* A clone's disk has its source's name, which is as long as its own. The rest of the file may be
 * the user's. */
bool system_take_name(const struct job *job, struct error *error)
{
    char text[4 * KIB] = "";
    size_t length = strlen(job->host_name);
    AUTO_CLOSE int fd = open("/etc/hosts", O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const char *line = read(fd, text, sizeof text - 1) > 0 ? strstr(text, HOSTS) : NULL;
    const char *name = line ? line + strlen(HOSTS) : "";
    if (strspn(name, "0123456789abcdef") == length && memcmp(name, job->host_name, length) != 0 &&
        pwrite(fd, job->host_name, length, name - text) > 0)
        renew_machine_id();
    return set_host_name(job, error);
}

bool system_become_unique(const struct job *job, struct error *error)
{
    char line[sizeof HOSTS + sizeof job->host_name];
    if (!system_set_clock_and_seed(job, error))
        return false;
    text_format(line, sizeof line, HOSTS "%s\n", job->host_name);
    if (disk_use() == DISK_REOPENED) {
        restore_file("/etc/hosts", line);
        restore_file("/etc/resolv.conf", RESOLVER);
        return system_take_name(job, error);
    }
    if (!rewrite("/etc/hosts", line))
        return fail_errno(error, "cannot name the guest");
    if (has_machine_id)
        renew_machine_id();
    return set_host_name(job, error);
}
