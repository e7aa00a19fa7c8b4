#include "unpacker/root_tree.h"

#include <limits.h>
#include <search.h>

#include "base/text.h"
#include "unpacker/limits.h"

/* Links and whiteouts can make one entry cost many steps, so the sum is bounded too. */
enum {
    STEPS_FREE = 1000 * 1000,
    STEPS_PER_ENTRY = 2 * DEPTH_MAX
};

_Static_assert(sizeof(struct node) <= NAME_COST && sizeof(struct inode) <= INODE_COST &&
                   sizeof(struct attribute) <= ATTRIBUTE_COST,
               "METADATA_MAX must keep a tree within the jail's memory");

void *root_tree_allocate(struct root_tree *tree, size_t size, size_t cost)
{
    void **allocation = allocate(1, sizeof *allocation + size);
    *allocation = tree->allocations;
    tree->allocations = allocation;
    tree->metadata += cost;
    return allocation + 1;
}

static struct inode *implied_directory(struct root_tree *tree)
{
    struct inode *inode = root_tree_allocate(tree, sizeof *inode, INODE_COST);
    inode->mode = S_IFDIR | 0755;
    return inode;
}

static struct node *new_node(struct root_tree *tree, const char *name, struct inode *inode)
{
    size_t size = strlen(name) + 1;
    struct node *node = root_tree_allocate(tree, sizeof *node + size, NAME_COST + size - 1);
    node->name = memcpy(node + 1, name, size);
    node->inode = inode;
    node->older = tree->newest;
    tree->newest = node;
    list_init(&node->children);
    return node;
}

void root_tree_open(struct root_tree *tree)
{
    *tree = (struct root_tree){0};
    tree->root = new_node(tree, "", implied_directory(tree));
    tree->root->parent = tree->root;
    tree->metadata = 0;
}

static void keep_key(void *key)
{
    (void)key;
}

void root_tree_close(struct root_tree *tree)
{
    for (struct node *node = tree->newest; node; node = node->older)
        tdestroy(node->by_name, keep_key);
    for (void **next; tree->allocations; tree->allocations = next) {
        next = *tree->allocations;
        free(tree->allocations);
    }
    *tree = (struct root_tree){0};
}

bool root_tree_count_entry(struct root_tree *tree, struct error *error)
{
    if (++tree->entries > ENTRIES_MAX)
        return fail(error, "it has more than %d entries; use a smaller image", ENTRIES_MAX);
    if (tree->metadata > METADATA_MAX)
        return fail(error, "its names and attributes come to over %zu MiB; use a smaller image",
                    METADATA_MAX / MIB);
    if (tree->steps > STEPS_FREE + STEPS_PER_ENTRY * tree->entries)
        return fail(error, "its links and whiteouts are too tangled; build the image again");
    return true;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct node *)one)->name, ((const struct node *)other)->name);
}

struct node *node_child(const struct node *directory, const char *name)
{
    const struct node key = {.name = name};
    struct node *const *found = tfind(&key, &directory->by_name, compare_names);
    return found ? *found : NULL;
}

static void remove_node(struct node *node)
{
    tdelete(node, &node->parent->by_name, compare_names);
    list_remove(&node->sibling);
}

static struct node *add_node(struct root_tree *tree, struct node *parent, const char *name,
                             struct inode *inode, struct error *error)
{
    size_t length = strlen(name), path_length = parent->path_length + 1 + length;
    if (length > NAME_MAX || path_length >= PATH_MAX || parent->depth == DEPTH_MAX) {
        error_set(error, "its path is too long, or more than %d deep", DEPTH_MAX);
        return NULL;
    }
    struct node *node = new_node(tree, name, inode);
    node->parent = parent;
    node->depth = (uint16_t)(parent->depth + 1);
    node->path_length = (uint16_t)path_length;
    INVARIANT(tsearch(node, &parent->by_name, compare_names));
    list_append(&parent->children, &node->sibling);
    return node;
}

struct walk {
    struct root_tree *tree;
    struct node *at; /* NULL once the path has led nowhere */
    bool makes_directories;
    unsigned links;
};

static bool walk_path(struct walk *walk, const char *path, struct error *error);

static bool walk_name(struct walk *walk, const char *name, struct error *error)
{
    struct node *child = text_equal(name, "..") ? walk->at->parent : node_child(walk->at, name);
    if (child && S_ISLNK(child->inode->mode)) {
        if (++walk->links > LINKS_FOLLOWED_MAX)
            return fail(error, "its path goes through a loop, or more than %d symbolic links",
                        LINKS_FOLLOWED_MAX);
        if (child->inode->target[0] == '/')
            walk->at = walk->tree->root;
        return walk_path(walk, child->inode->target, error);
    }
    if (!walk->makes_directories || (child && S_ISDIR(child->inode->mode))) {
        walk->at = child;
        return true;
    }
    if (child && child->layer == walk->tree->layer)
        return fail(error, "it lies beneath %.100s, which is not a directory", name);
    if (child)
        remove_node(child);
    walk->at = add_node(walk->tree, walk->at, name, implied_directory(walk->tree), error);
    return walk->at != NULL;
}

static bool walk_path(struct walk *walk, const char *path, struct error *error)
{
    for (size_t length; walk->at && *path; path += length + (path[length] == '/')) {
        char name[NAME_MAX + 1];
        walk->tree->steps++;
        length = strcspn(path, "/");
        if (length > NAME_MAX)
            return fail(error, "a name in its path is too long");
        memcpy(name, path, length);
        name[length] = '\0';
        if (length > 0 && !text_equal(name, ".") && !walk_name(walk, name, error))
            return false;
    }
    return true;
}

bool root_tree_find(struct root_tree *tree, const char *path, struct node **found,
                    struct error *error)
{
    struct walk walk = {.tree = tree, .at = tree->root};
    bool walked = walk_path(&walk, path, error);
    *found = walk.at;
    return walked;
}

bool root_tree_put(struct root_tree *tree, const char *parent, const char *name,
                   struct inode *inode, struct error *error)
{
    struct walk walk = {.tree = tree, .at = tree->root, .makes_directories = true};
    if (!walk_path(&walk, parent, error))
        return false;
    struct node *node = node_child(walk.at, name);
    if (node && S_ISDIR(node->inode->mode) && S_ISDIR(inode->mode)) {
        node->inode = inode;
    } else {
        if (node)
            remove_node(node);
        node = add_node(tree, walk.at, name, inode, error);
        if (!node)
            return false;
    }
    tree->latest_time = MAX(tree->latest_time, inode->time);
    for (; node->layer != tree->layer; node = node->parent)
        node->layer = tree->layer;
    return true;
}

void root_tree_white_out(struct root_tree *tree, struct node *node)
{
    tree->steps++;
    if (node->layer == tree->layer)
        root_tree_make_opaque(tree, node);
    else
        remove_node(node);
}

void root_tree_make_opaque(struct root_tree *tree, struct node *directory)
{
    for (struct list *at = directory->children.next, *next; at != &directory->children; at = next) {
        next = at->next;
        root_tree_white_out(tree, CONTAINER_OF(at, struct node, sibling));
    }
}
