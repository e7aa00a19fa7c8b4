/* A volume remembers the user for whom it was first mounted. For any other but root, the two
 * change places in the mount, so that each owns what the other wrote and no file is changed. */
#include "init/volumes.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/files.h"
#include "init/disks.h"
#include "init/mapped_mount.h"
#include "init/system.h"

#define OWNER_ATTRIBUTE "trusted.bulkhead.owner"

struct volume {
    char top[64];  /* of its file system */
    char data[72]; /* what the sandbox sees, so that there is no lost+found in it */
    const char *path;
    bool is_read_only;
};

struct owner {
    uint32_t user, group;
};

static struct strings directories_made;
static bool are_written;

bool volumes_are_written(void)
{
    return are_written;
}

static struct volume volume_at(const struct job *job, size_t index)
{
    const char *text = job->volumes.items[index];
    struct volume volume = {.path = text + strlen("ro"),
                            .is_read_only = text_starts_with(text, "ro")};
    text_format(volume.top, sizeof volume.top, OUTER_ROOT "/%s", volume_serial(index));
    text_format(volume.data, sizeof volume.data, "%s/data", volume.top);
    return volume;
}

static void make_mount_point(const char *path)
{
    for (const char *end = path; *end;) {
        char directory[PATH_MAX];
        end = strchrnul(end + 1, '/');
        text_format(directory, sizeof directory, "%.*s", (int)(end - path), path);
        if (mkdir(directory, 0755) == 0)
            strings_add(&directories_made, directory);
    }
}

static bool bind_plainly(const struct volume *volume, struct error *error)
{
    return mount(volume->data, volume->path, NULL, MS_BIND, NULL) == 0 ||
           fail_errno(error, "cannot mount a volume at %s", volume->path);
}

/* A reader writes too, to replay the journal, but into a layer that the host throws away. */
static bool mount_volume(const struct volume *volume, const char *serial, struct error *error)
{
    const struct mount_point point = {NULL, volume->top, "ext4", MS_NOATIME,
                                      "noinit_itable,commit=1"};
    if (!disk_mount(serial, point, error))
        return fail(error, "the volume for %s is damaged; `bulkhead volume rm` discards it",
                    volume->path);
    mkdir(volume->data, 0755);
    if (volume->is_read_only && mount(NULL, volume->top, NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0)
        return fail_errno(error, "cannot make the volume for %s read-only", volume->path);
    make_mount_point(volume->path);
    if (!bind_plainly(volume, error))
        return false;
    mount_note_as_lent(volume->path);
    return true;
}

bool volumes_mount(const struct job *job, struct error *error)
{
    for (size_t i = 0; i < job->volumes.count; i++) {
        const struct volume volume = volume_at(job, i);
        if (!mount_volume(&volume, volume_serial(i), error))
            return false;
        are_written |= !volume.is_read_only;
    }
    return !are_written || system_write_back_soon(error);
}

/* An empty one becomes the user's own. One that a setup has filled stays with its owner. */
static struct owner find_owner(const struct volume *volume, struct owner user)
{
    struct owner owner;
    struct stat top;
    if (getxattr(volume->top, OWNER_ATTRIBUTE, &owner, sizeof owner) == sizeof owner)
        return owner;
    AUTO_STRINGS struct strings names = {0};
    if (list_directory(AT_FDCWD, volume->data, &names) && names.count == 0)
        (void)!chown(volume->data, user.user, user.group);
    owner = stat(volume->data, &top) == 0 ? (struct owner){top.st_uid, top.st_gid} : user;
    setxattr(volume->top, OWNER_ATTRIBUTE, &owner, sizeof owner, 0);
    return owner;
}

static void add_range(struct buffer *map, uint32_t on_disk, uint32_t shown, uint32_t count)
{
    char line[40];
    text_format(line, sizeof line, "%u %u %u\n", on_disk, shown, count);
    if (count > 0)
        buffer_append(map, line, strlen(line));
}

static const char *map_that_swaps(uint32_t one, uint32_t other, struct buffer *map)
{
    uint32_t low = MIN(one, other), high = MAX(one, other);
    add_range(map, 0, 0, low);
    add_range(map, low, high, 1);
    if (low != high) {
        add_range(map, low + 1, low + 1, high - low - 1);
        add_range(map, high, low, 1);
    }
    add_range(map, high + 1, high + 1, UINT32_MAX - high - 1);
    return buffer_text(map);
}

static bool hand_over(const struct volume *volume, struct owner user, struct error *error)
{
    AUTO_BUFFER struct buffer users = {0}, groups = {0};
    const struct owner owner = find_owner(volume, user);
    if (user.user == 0)
        return true;
    umount2(volume->path, MNT_DETACH);
    if (owner.user == user.user)
        return bind_plainly(volume, error);
    return mount_with_owners(volume->data, volume->path,
                             map_that_swaps(owner.user, user.user, &users),
                             map_that_swaps(owner.group, user.group, &groups), error) ||
           fail_within(error, "cannot give the volume at %s to its user", volume->path);
}

bool volumes_hand_over(const struct job *job, const struct account *account, struct error *error)
{
    const struct owner user = {account->user, account->groups[0]};
    /* As ~/.cache is, on the way to ~/.cache/pip. */
    for (size_t i = 0; i < directories_made.count; i++) {
        const char *directory = directories_made.items[i];
        if (!text_equal(account->home, "/") && path_within(directory, account->home) &&
            !mount_is_lent(directory))
            (void)!chown(directory, user.user, user.group);
    }
    for (size_t i = 0; i < job->volumes.count; i++) {
        const struct volume volume = volume_at(job, i);
        if (!hand_over(&volume, user, error))
            return false;
    }
    return true;
}
