/* A root file system, in memory and without its data. No path here is ever a path on the host, and
 * links resolve as they would after chroot. */
#pragma once

#include <sys/stat.h>

#include "base/list.h"
#include "unpacker/extent.h"

struct attribute {
    struct attribute *next;
    const char *name;
    const void *value;
    size_t size;
};

/* Hard links share one, so it outlives the name that it came with. */
struct inode {
    mode_t mode;
    uint32_t uid, gid, time;
    uint32_t major, minor;
    struct extent data;
    const char *target; /* of a symbolic link */
    struct attribute *attributes;
    uint32_t search_cost; /* of its first name */
    const struct node *written_as;
};

struct node {
    const char *name;
    struct inode *inode;
    struct node *parent;
    struct list sibling, children; /* in the order of arrival */
    void *by_name;                 /* the children again, for tsearch() */
    struct node *older;            /* every node, removed ones too, is on this chain */
    uint32_t layer;                /* the last that wrote it, or anything beneath it */
    uint16_t depth, path_length;
};

struct root_tree {
    struct node *root, *newest;
    void **allocations;
    uint32_t layer; /* the one being applied */
    uint32_t latest_time;
    uint64_t entries, metadata, steps;
};

void root_tree_open(struct root_tree *tree);
void root_tree_close(struct root_tree *tree);
#define AUTO_ROOT_TREE __attribute__((cleanup(root_tree_close)))
/* Zeroed, and freed with the tree. `cost` counts against METADATA_MAX. */
void *root_tree_allocate(struct root_tree *tree, size_t size, size_t cost);
/* Call it after each entry of a layer. Fails once the tree has cost too much. */
MUST_CHECK bool root_tree_count_entry(struct root_tree *tree, struct error *error);

struct node *node_child(const struct node *directory, const char *name);
/* Follows every link. Gives NULL in `found` if nothing is there. */
MUST_CHECK bool root_tree_find(struct root_tree *tree, const char *path, struct node **found,
                               struct error *error);
/* Puts `inode` at `name` in the directory `parent`, which is made if need be. A directory put on a
 * directory keeps what is in it; anything else replaces what was there. */
MUST_CHECK bool root_tree_put(struct root_tree *tree, const char *parent, const char *name,
                              struct inode *inode, struct error *error);
/* These remove only what lower layers wrote. */
void root_tree_white_out(struct root_tree *tree, struct node *node);
void root_tree_make_opaque(struct root_tree *tree, struct node *directory);
