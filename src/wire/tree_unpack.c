#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "wire/tree_read.h"

struct unpacker {
    struct tree_reader *reader;
    const struct tree_target *target;
};

static bool cannot_write(struct unpacker *unpacker, const struct tree_item *item)
{
    return fail_errno(unpacker->reader->error, "cannot write %s", item->name);
}

static bool set_time(struct unpacker *unpacker, int fd, const struct tree_item *item)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, item->time};
    return unpacker->target->takes_todays_time || futimens(fd, times) == 0 ||
           cannot_write(unpacker, item);
}

static bool unpack_file(struct unpacker *unpacker, int parent, const struct tree_item *item)
{
    AUTO_CLOSE int fd =
        openat(parent, item->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, item->mode | S_IRUSR);
    if (fd < 0)
        return cannot_write(unpacker, item);
    for (struct reader chunk; tree_read_chunk(unpacker->reader, &chunk);) {
        if (chunk.left == 0)
            return set_time(unpacker, fd, item);
        if (!write_all(fd, chunk.at, chunk.left))
            return cannot_write(unpacker, item);
    }
    return false;
}

static bool unpack_link(struct unpacker *unpacker, int parent, const struct tree_item *item)
{
    char target[PATH_MAX];
    if (!tree_read_link(unpacker->reader, target))
        return false;
    return symlinkat(target, parent, item->name) == 0 || cannot_write(unpacker, item);
}

static bool is_newer_there(int parent, const struct tree_item *item)
{
    struct stat there;
    return fstatat(parent, item->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
           there.st_mtime > item->time.tv_sec;
}

static bool skip_file(struct unpacker *unpacker)
{
    for (struct reader chunk; tree_read_chunk(unpacker->reader, &chunk);)
        if (chunk.left == 0)
            return true;
    return false;
}

static bool unpack_children(struct unpacker *unpacker, int parent, size_t depth);

static bool unpack_directory(struct unpacker *unpacker, int parent, const struct tree_item *item,
                             size_t depth)
{
    if (mkdirat(parent, item->name, item->mode | S_IRWXU) < 0 && !unpacker->target->overwrite)
        return cannot_write(unpacker, item);
    AUTO_CLOSE int fd = open_directory(parent, item->name);
    if (fd < 0)
        return cannot_write(unpacker, item);
    return unpack_children(unpacker, fd, depth + 1) && set_time(unpacker, fd, item);
}

static bool unpack_item(struct unpacker *unpacker, struct tree_item *item, int parent, size_t depth)
{
    const struct tree_target *target = unpacker->target;
    if (depth == 0 && target->top_name)
        text_format(item->name, sizeof item->name, "%s", target->top_name);
    if (target->keeps_newer && item->kind == TREE_FILE && is_newer_there(parent, item))
        return skip_file(unpacker);
    if (target->overwrite)
        unlinkat(parent, item->name, 0);
    if (item->kind == TREE_FILE)
        return unpack_file(unpacker, parent, item);
    if (item->kind == TREE_LINK)
        return unpack_link(unpacker, parent, item);
    return unpack_directory(unpacker, parent, item, depth);
}

static bool unpack_children(struct unpacker *unpacker, int parent, size_t depth)
{
    for (struct tree_item item; tree_read_item(unpacker->reader, depth, &item);) {
        if (item.kind == TREE_LEAVE)
            return true;
        if (!unpack_item(unpacker, &item, parent, depth))
            return false;
    }
    return false;
}

bool tree_unpack_next(struct tree_reader *reader, const struct tree_target *target)
{
    return unpack_children(&(struct unpacker){reader, target}, target->directory, 0);
}

bool tree_unpack_to(int in, const struct tree_target *target, struct error *error)
{
    AUTO_FREE struct tree_reader *reader = allocate(1, sizeof *reader);
    reader->in = in;
    reader->size_max = target->size_max;
    reader->error = error;
    return tree_unpack_next(reader, target);
}
