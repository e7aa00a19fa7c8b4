#include "init/disks.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.h"

#define RESERVE "/scratch/reserve"
/* With redirects a directory of the image can be renamed. With xino the root is one device, whose
 * inode numbers are the same in readdir() and stat(). A disk from without them needs no change. */
#define ROOT_FEATURES "redirect_dir=on,xino=on,index=off,metacopy=off,"

enum {
    RESERVED_FILES = 16,
    RESERVED_FILE_SIZE = 32 * KIB
};

bool mount_all(const struct mount_point *points, size_t count, struct error *error)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return fail_errno(error, "cannot mount %s in the guest", point->target);
    }
    return true;
}

static struct strings lent;

void mount_note_as_lent(const char *target)
{
    char real[PATH_MAX];
    if (realpath(target, real))
        strings_add(&lent, real);
    strings_sort(&lent);
}

bool mount_is_lent(const char *real_path)
{
    return strings_sorted_contain(&lent, real_path);
}

/* Read once, since a job replaces the environment. */
enum disk_use disk_use(void)
{
    static const char *digit;
    if (!digit)
        digit = getenv(DISK_USE_VARIABLE);
    return digit ? (enum disk_use)(*digit - '0') : DISK_THROWN_AWAY;
}

bool disk_is_kept(void)
{
    return disk_use() == DISK_KEPT || disk_use() == DISK_REOPENED;
}

/* The host schedules the requests anyway, and each small file of the workspace is one. */
static void tune_disks(void)
{
    static const char *const settings[][2] = {{"scheduler", "none"}, {"iostats", "0"}};
    struct error ignored;
    for (int letter = 'a'; letter <= 'z'; letter++) {
        for (size_t i = 0; i < COUNT_OF(settings); i++) {
            char path[64];
            text_format(path, sizeof path, "/sys/block/vd%c/queue/%s", letter, settings[i][0]);
            if (!write_file(path, settings[i][1], strlen(settings[i][1]), 0, &ignored))
                return;
        }
    }
}

/* Returns the last letter of its device's name, or 0. */
static int find_disk(const char *serial)
{
    for (int letter = 'a'; letter <= 'z'; letter++) {
        char path[64];
        AUTO_BUFFER struct buffer found = {0};
        text_format(path, sizeof path, "sys/block/vd%c/serial", letter);
        AUTO_CLOSE int fd = openat(OUTER_ROOT_FD, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || !read_to_end(fd, KIB, &found))
            break;
        if (text_equal(buffer_text(&found), serial))
            return letter;
    }
    return 0;
}

bool disk_exists(const char *serial)
{
    return find_disk(serial) != 0;
}

bool disk_mount(const char *serial, struct mount_point point, struct error *error)
{
    char device[16];
    int letter = find_disk(serial);
    if (!letter)
        return fail(error, "the guest has no disk '%s'", serial);
    text_format(device, sizeof device, "/dev/vd%c", letter);
    point.source = device;
    return mount_all(&point, 1, error);
}

/* Mounting an overlay takes a few inodes and blocks, and the last run may have left none. */
static void hold_reserve(void)
{
    mkdir(RESERVE, 0700);
    for (int i = 0; i < RESERVED_FILES; i++) {
        char path[32];
        text_format(path, sizeof path, RESERVE "/%d", i);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        fallocate(fd, 0, 0, RESERVED_FILE_SIZE);
    }
}

static bool mount_to_write(struct error *error)
{
    const struct mount_point scratch = {NULL, "/scratch", "ext4", MS_NOATIME,
                                        disk_is_kept() ? "noinit_itable,commit=1"
                                                       : "noinit_itable,nobarrier"};
    const struct mount_point root = {
        "overlay", "/root", "overlay", 0,
        ROOT_FEATURES "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"};
    if (!disk_mount(SERIAL_SCRATCH, scratch, error))
        return false;
    if (disk_use() == DISK_REOPENED) {
        remove_tree(AT_FDCWD, RESERVE);
        sync();
    }
    mkdir("/scratch/upper", 0755);
    mkdir("/scratch/work", 0755);
    mkdir("/scratch/workspace", 0755);
    if (!mount_all(&root, 1, error))
        return false;
    /* After a restart, only if the guest's own programs will have room too. */
    struct statvfs room;
    if (disk_is_kept() && statvfs("/scratch", &room) == 0 && room.f_ffree > 2 * RESERVED_FILES &&
        room.f_bfree * room.f_frsize > 2 * RESERVED_FILES * RESERVED_FILE_SIZE)
        hold_reserve();
    return true;
}

/* Mounting replays the journal, into a layer that the host throws away. The places that we mount
 * on are made in memory, so they are there whatever the guest did to its own. */
static bool mount_to_read(struct error *error)
{
    const struct mount_point scratch = {NULL, "/scratch", "ext4", MS_RDONLY, NULL};
    const struct mount_point top = {"tmpfs", "/top", "tmpfs", 0, NULL};
    const struct mount_point root = {
        "overlay", "/root", "overlay", 0,
        ROOT_FEATURES "lowerdir=/scratch/upper:/image,upperdir=/top/upper,workdir=/top/work"};
    static const char *const directories[] = {"/top/work", "/top/upper", "/top/upper/dev",
                                              "/top/upper/proc", "/top/upper/workspace"};
    if (!disk_mount(SERIAL_SCRATCH, scratch, error))
        return fail_within(error, "the sandbox's disk is damaged");
    if (!mount_all(&top, 1, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        mkdir(directories[i], 0755);
    return mount_all(&root, 1, error);
}

/* Moving the mount over / matters: a mere chroot would forbid user namespaces in the guest. */
static bool enter_root(struct error *error)
{
    return (chdir("/root") == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0 &&
            chdir("/") == 0) ||
           fail_errno(error, "cannot enter the guest's root");
}

bool disks_enter_root(struct error *error)
{
    const struct mount_point devices = {"sysfs", "/sys", "sysfs", 0, NULL};
    const struct mount_point image = {NULL, "/image", "squashfs", MS_RDONLY, NULL};
    const struct mount_point inner[] = {
        {"/scratch/workspace", "/root" WORKSPACE, NULL, MS_BIND, NULL},
        {"/dev", "/root/dev", NULL, MS_MOVE, NULL},
    };
    bool only_reads = disk_use() == DISK_READ;
    AUTO_CLOSE int outer_root = open_directory(AT_FDCWD, "/");
    INVARIANT(dup3(outer_root, OUTER_ROOT_FD, O_CLOEXEC) == OUTER_ROOT_FD);
    if (!mount_all(&devices, 1, error))
        return false;
    if (!only_reads)
        tune_disks();
    /* A sandbox's own files can be read without its image. */
    if (!disk_mount(SERIAL_IMAGE, image, error) && !only_reads)
        return fail(error, "%s; if the image is damaged, import it again", error->text);
    mkdir("/image", 0755);
    if (!(only_reads ? mount_to_read(error) : mount_to_write(error)))
        return false;
    return mount_all(inner, COUNT_OF(inner), error) && enter_root(error);
}
