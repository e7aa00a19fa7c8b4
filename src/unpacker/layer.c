#include "unpacker/layer.h"

#include <archive_entry.h>

#include "base/files.h"
#include "unpacker/limits.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    HEADER_READ_SIZE = 8 * KIB,
    DEVICE_MAJOR_MAX = 0xfff,
    DEVICE_MINOR_MAX = 0xfffff
};

struct layer {
    struct root_tree *tree;
    struct spool *spool;
    struct extent tar;
    enum layer_kind kind;
    struct archive *in;
    struct archive_entry *entry;
};

struct place {
    char path[PATH_MAX];
    const char *parent, *name;
};

static bool place_of(const char *path, struct place *place, struct error *error)
{
    if (!path || !path_clean(path, place->path))
        return fail(error, "it leaves the root, or is too long");
    char *slash = strrchr(place->path, '/');
    place->parent = slash ? place->path : "";
    place->name = slash ? slash + 1 : place->path;
    if (slash)
        *slash = '\0';
    return true;
}

/* What is at the place itself, even if that is a link. */
static bool find_place(struct root_tree *tree, const struct place *place, struct node **found,
                       struct error *error)
{
    if (!root_tree_find(tree, place->parent, found, error))
        return false;
    *found = *found ? node_child(*found, place->name) : NULL;
    return true;
}

/* squashfs has these three name spaces. The overlay's own would hide files in the guest, and a
 * SELinux label belongs to the machine that built the image. */
static bool is_kept_attribute(const struct inode *inode, const char *name)
{
    for (const struct attribute *other = inode->attributes; other; other = other->next)
        if (text_equal(other->name, name))
            return false;
    return (text_starts_with(name, "user.") || text_starts_with(name, "security.") ||
            text_starts_with(name, "trusted.")) &&
           !text_starts_with(name, "trusted.overlay.") && !text_equal(name, "security.selinux");
}

/* In one piece: three small ones would take far more memory than they are charged. */
static void add_attribute(struct root_tree *tree, struct inode *inode, const char *name,
                          const void *value, size_t size)
{
    size_t length = strlen(name);
    struct attribute *attribute = root_tree_allocate(tree, sizeof *attribute + length + 1 + size,
                                                     ATTRIBUTE_COST + length + size);
    char *own_name = memcpy(attribute + 1, name, length + 1), *own_value = own_name + length + 1;
    if (size)
        memcpy(own_value, value, size);
    *attribute = (struct attribute){inode->attributes, own_name, own_value, size};
    inode->attributes = attribute;
}

static bool take_attributes(struct layer *layer, struct inode *inode, struct error *error)
{
    const char *name;
    const void *value;
    size_t size, count = 0;
    archive_entry_xattr_reset(layer->entry);
    while (archive_entry_xattr_next(layer->entry, &name, &value, &size) == ARCHIVE_OK) {
        if (!is_kept_attribute(inode, name))
            continue;
        if (++count > ATTRIBUTES_MAX)
            return fail(error, "it has more than %d extended attributes", ATTRIBUTES_MAX);
        if (size > ATTRIBUTE_SIZE_MAX)
            return fail(error, "an extended attribute is larger than %zu KiB",
                        ATTRIBUTE_SIZE_MAX / KIB);
        if (strlen(name) > NAME_MAX || strchr(name, '='))
            return fail(error, "an extended attribute's name is too long, or has a = in it");
        add_attribute(layer->tree, inode, name, value, size);
    }
    return true;
}

static bool take_data(struct layer *layer, struct inode *inode, struct error *error)
{
    uint64_t size = (uint64_t)archive_entry_size(layer->entry);
    if (archive_entry_sparse_count(layer->entry) > 0)
        return spool_take_sparse(layer->spool, layer->in, size, &inode->data, error);
    uint64_t start = (uint64_t)archive_filter_bytes(layer->in, 0);
    if (archive_read_data_skip(layer->in) != ARCHIVE_OK)
        return archive_damaged(layer->in, error);
    /* Otherwise many files could claim the same bytes, and the account would not see it. */
    if (size > (uint64_t)archive_filter_bytes(layer->in, 0) - start)
        return fail(error, "it has less data than its size says");
    inode->data = (struct extent){layer->tar.fd, layer->tar.start + start, size};
    return true;
}

static bool take_contents(struct layer *layer, struct inode *inode, struct error *error)
{
    const char *target = archive_entry_symlink(layer->entry);
    size_t length = target ? strlen(target) : 0;
    dev_t major = archive_entry_rdevmajor(layer->entry);
    dev_t minor = archive_entry_rdevminor(layer->entry);
    switch (inode->mode & S_IFMT) {
    case S_IFREG:
        return take_data(layer, inode, error);
    case S_IFLNK:
        if (!length || length >= PATH_MAX)
            return fail(error, "its target is empty or too long");
        inode->target =
            memcpy(root_tree_allocate(layer->tree, length + 1, length), target, length + 1);
        return true;
    case S_IFCHR:
    case S_IFBLK:
        inode->major = (uint32_t)major;
        inode->minor = (uint32_t)minor;
        return (major <= DEVICE_MAJOR_MAX && minor <= DEVICE_MINOR_MAX) ||
               fail(error, "its device number is out of range");
    case S_IFDIR:
    case S_IFIFO:
        return true;
    default:
        return fail(error, "it is of an unknown type");
    }
}

static bool put_new(struct layer *layer, const struct place *place, struct error *error)
{
    la_int64_t uid = archive_entry_uid(layer->entry), gid = archive_entry_gid(layer->entry);
    time_t time = archive_entry_mtime(layer->entry);
    if (uid < 0 || uid >= UINT32_MAX || gid < 0 || gid >= UINT32_MAX)
        return fail(error, "its owner is out of range");
    struct inode *inode = root_tree_allocate(layer->tree, sizeof *inode, INODE_COST);
    inode->mode = archive_entry_filetype(layer->entry) | (archive_entry_perm(layer->entry) & 07777);
    inode->uid = (uint32_t)uid;
    inode->gid = (uint32_t)gid;
    inode->time = (uint32_t)MIN(MAX(time, 0), UINT32_MAX);
    return take_attributes(layer, inode, error) && take_contents(layer, inode, error) &&
           root_tree_put(layer->tree, place->parent, place->name, inode, error);
}

static bool put_hard_link(struct layer *layer, const struct place *place, const char *target,
                          struct error *error)
{
    struct place other;
    struct node *node;
    if (!place_of(target, &other, error) || !find_place(layer->tree, &other, &node, error))
        return false;
    if (!node || S_ISDIR(node->inode->mode))
        return fail(error, "it is a hard link to %.100s, which is no file in the image", target);
    return root_tree_put(layer->tree, place->parent, place->name, node->inode, error);
}

static bool white_out(struct root_tree *tree, const struct place *place, struct error *error)
{
    struct node *directory;
    if (text_equal(place->name, WHITEOUT))
        return fail(error, "it is a whiteout of nothing");
    if (!root_tree_find(tree, place->parent, &directory, error))
        return false;
    if (!directory)
        return true;
    struct node *node = node_child(directory, place->name + strlen(WHITEOUT));
    if (text_equal(place->name, OPAQUE))
        root_tree_make_opaque(tree, directory);
    else if (node)
        root_tree_white_out(tree, node);
    return true;
}

static bool apply_entry(struct layer *layer, struct error *error)
{
    struct place place;
    if (!place_of(archive_entry_pathname(layer->entry), &place, error))
        return false;
    if (text_equal(place.name, "."))
        return true;
    if (layer->kind == LAYER_OF_IMAGE) {
        /* AUFS left its own books in such directories. */
        if (text_starts_with(place.parent, WHITEOUT) || strstr(place.parent, "/" WHITEOUT))
            return true;
        if (text_starts_with(place.name, WHITEOUT))
            return white_out(layer->tree, &place, error);
    }
    const char *target = archive_entry_hardlink(layer->entry);
    return target ? put_hard_link(layer, &place, target, error) : put_new(layer, &place, error);
}

bool layer_apply(struct root_tree *tree, struct spool *spool, struct extent tar,
                 enum layer_kind kind, struct error *error)
{
    static struct feed feed;
    AUTO_ARCHIVE struct archive *in = archive_new_tar_reader();
    struct layer layer = {tree, spool, tar, kind, in, NULL};
    tree->layer++;
    feed.extent = tar;
    feed.read_size = HEADER_READ_SIZE;
    if (tar.size == 0)
        return true;
    if (!feed_open(&feed, in))
        return archive_damaged(in, error);
    for (int outcome; (outcome = archive_read_next_header(in, &layer.entry)) != ARCHIVE_EOF;) {
        /* A warning is about a name that is not UTF-8, which is kept as it is. */
        if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN)
            return archive_damaged(in, error);
        const char *path = archive_entry_pathname(layer.entry);
        if (!apply_entry(&layer, error))
            return fail(error, "the entry %.100s is refused: %s", path ? path : "without a name",
                        error->text);
        if (!root_tree_count_entry(tree, error))
            return false;
    }
    return kind == LAYER_OF_IMAGE || (uint64_t)archive_read_header_position(in) < tar.size ||
           fail(error, "it is cut short before its end mark; fetch or make it again");
}
