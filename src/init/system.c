#include "init/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"

#define HOSTS "::1 localhost\n127.0.0.1 localhost "

enum {
    DEVICE_WAIT_MS = 20 * 1000,
    WARMED_MAX = 2 * MIB,
    WIPED_SIZE = 32 * MIB
};

struct mount_point {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static bool mount_all(const struct mount_point *points, size_t count, struct error *error)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return fail_errno(error, "cannot mount %s in the guest", point->target);
    }
    return true;
}

/* Their names begin with a number that gives the order. */
static bool load_modules(struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, "/modules");
    if (!list_directory(directory, ".", &names))
        return fail_errno(error, "cannot list the guest's modules");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = openat(directory, names.items[i], O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST)
            return fail_errno(error, "the guest kernel refuses its module %s", names.items[i]);
        unlinkat(directory, names.items[i], 0);
    }
    return true;
}

/* The port appears a moment after its driver, under a number that depends on the other devices. */
static int open_port(struct error *error)
{
    bool has_devices = path_exists("/dev/vda");
    for (int waited = 0; has_devices && waited < DEVICE_WAIT_MS; waited++) {
        for (int device = 0; device < 8; device++) {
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
    return mount_all(&devices, 1, error) && load_modules(error) ? open_port(error) : -1;
}

static bool is_read_only(const char *device)
{
    int read_only = 0;
    AUTO_CLOSE int fd = open(device, O_RDONLY | O_CLOEXEC);
    return ioctl(fd, BLKROGET, &read_only) == 0 && read_only;
}

static bool mount_disks(bool keeps_disk, struct error *error)
{
    bool image_first = is_read_only("/dev/vda");
    const struct mount_point image = {image_first ? "/dev/vda" : "/dev/vdb", "/image", "squashfs",
                                      MS_RDONLY, NULL};
    const struct mount_point scratch = {image_first ? "/dev/vdb" : "/dev/vda", "/scratch", "ext4",
                                        MS_NOATIME,
                                        keeps_disk ? "noinit_itable" : "noinit_itable,nobarrier"};
    const struct mount_point root[] = {
        {"overlay", "/root", "overlay", 0,
         "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"},
        {"/scratch/workspace", "/root" WORKSPACE, NULL, MS_BIND, NULL},
        {"/dev", "/root/dev", NULL, MS_MOVE, NULL},
    };
    if (!mount_all(&image, 1, error))
        return fail(error, "%s; if the image is damaged, import it again", error->text);
    if (!mount_all(&scratch, 1, error))
        return false;
    mkdir("/scratch/upper", 0755);
    mkdir("/scratch/work", 0755);
    mkdir("/scratch/workspace", 0755);
    return mount_all(root, COUNT_OF(root), error);
}

/* Moving the mount over / matters: a mere chroot would forbid user namespaces in the guest. */
static bool enter_root(struct error *error)
{
    return (chdir("/root") == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0 &&
            chdir("/") == 0) ||
           fail_errno(error, "cannot enter the guest's root");
}

/* Whatever the image has there may be a link to nowhere. */
static bool put_file(const char *path, const char *text, struct error *error)
{
    unlink(path);
    return write_file(path, text, strlen(text), 0644, error);
}

static bool has_machine_id;

static bool furnish(struct error *error)
{
    const unsigned long plain = MS_NOSUID | MS_NODEV;
    const struct mount_point points[] = {
        {"proc", "/proc", "proc", plain | MS_NOEXEC, NULL},
        {"sysfs", "/sys", "sysfs", plain | MS_NOEXEC, NULL},
        {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
        {"tmpfs", "/dev/shm", "tmpfs", plain, "mode=1777"},
        {"cgroup2", "/sys/fs/cgroup", "cgroup2", plain | MS_NOEXEC, NULL},
    };
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    if (!mount_all(points, COUNT_OF(points), error))
        return false;
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return fail_errno(error, "cannot make %s in the guest", links[i][1]);
    mkdir("/etc", 0755);
    mkdir("/root", 0700);
    mkdir("/run", 0755);
    mkdir("/tmp", 01777);
    has_machine_id = path_exists("/etc/machine-id");
    return put_file("/etc/hosts", HOSTS "\n", error) &&
           put_file("/etc/resolv.conf", "nameserver 198.19.255.1\n", error);
}

bool system_mount_root(bool keeps_disk, struct error *error)
{
    return mount_disks(keeps_disk, error) && enter_root(error) && furnish(error);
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

static bool set_clock_and_seed(const struct job *job, struct error *error)
{
    struct {
        int bits, size;
        uint8_t bytes[SEED_SIZE];
    } entropy = {8 * SEED_SIZE, SEED_SIZE, {0}};
    const struct timespec now = {(time_t)(job->unix_time_ns / 1000000000),
                                 (long)(job->unix_time_ns % 1000000000)};
    memcpy(entropy.bytes, job->seed, SEED_SIZE);
    AUTO_CLOSE int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return (clock_settime(CLOCK_REALTIME, &now) == 0 &&
            ioctl(random, RNDADDENTROPY, &entropy) == 0 && ioctl(random, RNDRESEEDCRNG) == 0) ||
           fail_errno(error, "cannot set the guest's clock and random seed");
}

/* Writing in place is the cheapest way, and this is on the path of every start. */
static bool rewrite(const char *path, off_t at, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && pwrite(fd, text, strlen(text), at) == (ssize_t)strlen(text);
}

bool system_become_unique(const struct job *job, struct error *error)
{
    char line[sizeof job->host_name + 1];
    uint8_t machine[16];
    if (!set_clock_and_seed(job, error))
        return false;
    text_format(line, sizeof line, "%s\n", job->host_name);
    if (sethostname(job->host_name, strlen(job->host_name)) < 0 ||
        !rewrite("/etc/hosts", strlen(HOSTS), line))
        return fail_errno(error, "cannot name the guest");
    if (has_machine_id) {
        random_fill(machine, sizeof machine);
        text_hex(line, machine, sizeof machine);
        memcpy(line + 2 * sizeof machine, "\n", 2);
        rewrite("/etc/machine-id", 0, line);
    }
    return true;
}
