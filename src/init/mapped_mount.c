#include "init/mapped_mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/process.h"

static bool enter_user_namespace(const void *context, struct error *error)
{
    (void)context;
    return unshare(CLONE_NEWUSER) == 0 || fail_errno(error, "cannot make a user namespace");
}

static int wait_for_ever(const void *context)
{
    (void)context;
    return pause();
}

static bool write_map(pid_t pid, const char *file, const char *map, struct error *error)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%d/%s", pid, file);
    return write_file(path, map, strlen(map), 0, error);
}

/* A user namespace with those maps; or -1. */
static int open_mapping(const char *user_map, const char *group_map, struct error *error)
{
    const struct spawn spawn = {.argv = (const char *[]){"a mapping", NULL},
                                .before_exec = enter_user_namespace,
                                .run = wait_for_ever};
    struct child holder;
    char path[64];
    if (!child_spawn(&spawn, &holder, error))
        return -1;
    text_format(path, sizeof path, "/proc/%d/ns/user", holder.pid);
    bool is_mapped = write_map(holder.pid, "uid_map", user_map, error) &&
                     write_map(holder.pid, "gid_map", group_map, error);
    int mapping_fd = is_mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    child_kill(&holder);
    return mapping_fd;
}

bool mount_with_owners(const char *source, const char *target, const char *user_map,
                       const char *group_map, struct error *error)
{
    AUTO_CLOSE int mapping_fd = open_mapping(user_map, group_map, error);
    if (mapping_fd < 0)
        return false;
    struct mount_attr mapping = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapping_fd};
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return (mount_setattr(tree, "", AT_EMPTY_PATH, &mapping, sizeof mapping) == 0 &&
            move_mount(tree, "", AT_FDCWD, target,
                       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0) ||
           fail_errno(error, "cannot map its owner, for which the kernel must be 5.19 or later");
}
