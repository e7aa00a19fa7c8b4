#include "init/workspace.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/disks.h"
#include "init/mapped_mount.h"

#define MAPPED_LOWER OUTER_ROOT "/mapped-layer"
#define WORK OUTER_ROOT "/scratch/workspace-work"

static bool has_layer;

bool workspace_has_layer(void)
{
    return has_layer;
}

/* With redirects a directory of the layer can be renamed, and with xino a file keeps its inode
 * number when it is first written. */
static bool mount_overlay(const char *lower, struct error *error)
{
    char options[512];
    if (disk_use() == DISK_READ)
        text_format(options, sizeof options, "redirect_dir=follow,lowerdir=%s:%s", WORKSPACE_UPPER,
                    lower);
    else
        text_format(options, sizeof options,
                    "redirect_dir=on,xino=on,index=off,metacopy=off,lowerdir=%s,upperdir=%s,"
                    "workdir=%s",
                    lower, WORKSPACE_UPPER, WORK);
    return mount("workspace", WORKSPACE, "overlay", 0, options) == 0 ||
           fail_errno(error, "cannot mount " WORKSPACE " in the guest");
}

bool workspace_lay_over_layer(struct error *error)
{
    const struct mount_point layer = {NULL, WORKSPACE_LOWER, "erofs", MS_RDONLY, NULL};
    if (!disk_mount(SERIAL_WORKSPACE, layer, error))
        return fail_within(error, "the workspace's disk is damaged, or this kernel has no erofs");
    mkdir(WORK, 0755);
    umount(WORKSPACE);
    has_layer = true;
    return mount_overlay(WORKSPACE_LOWER, error);
}

/* A chown would copy every file out of the layer. A mapped mount changes all owners at once. */
static bool mount_mapped(const struct account *account, struct error *error)
{
    char user[32], group[32];
    text_format(user, sizeof user, "0 %u 1", account->user);
    text_format(group, sizeof group, "0 %u 1", account->groups[0]);
    mkdir(MAPPED_LOWER, 0755);
    return mount_with_owners(WORKSPACE_LOWER, MAPPED_LOWER, user, group, error) &&
           mount_overlay(MAPPED_LOWER, error);
}

/* nftw() passes no context. */
static const struct account *new_owner;

static int hand_over_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind;
    (void)place;
    return status->st_uid == 0 ? lchown(path, new_owner->user, new_owner->groups[0]) : 0;
}

/* The top comes last, so that a run that was cut short here is told from one that finished. */
static bool hand_over_upper(const struct account *account)
{
    struct stat top;
    new_owner = account;
    if (stat(WORKSPACE_UPPER, &top) == 0 && top.st_uid != 0)
        return true;
    return nftw(WORKSPACE_UPPER, hand_over_entry, 64, FTW_PHYS | FTW_DEPTH) == 0;
}

bool workspace_hand_over(const struct account *account, struct error *error)
{
    if (account->user == 0)
        return true;
    if ((has_layer && umount2(WORKSPACE, MNT_DETACH) < 0) || !hand_over_upper(account))
        return fail_errno(error, "cannot give the workspace to its user");
    return !has_layer || mount_mapped(account, error) ||
           fail_within(error, "cannot give the workspace to its user");
}
