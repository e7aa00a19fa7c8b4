#include "unpacker/flatten.h"

#include "base/files.h"
#include "unpacker/layer.h"
#include "unpacker/limits.h"
#include "unpacker/manifest.h"
#include "unpacker/tar_writer.h"

static bool apply_verified(struct root_tree *tree, struct spool *spool,
                           const struct manifest_layer *layer, struct error *error)
{
    struct extent tar;
    if ((layer->digest && !extent_verify(layer->blob, layer->digest, error)) ||
        !spool_take_tar(spool, layer->blob, &tar, error))
        return false;
    bool is_verified = layer->digest && text_equal(layer->digest, layer->diff_id) &&
                       tar.fd == layer->blob.fd && tar.start == layer->blob.start;
    return (is_verified || extent_verify(tar, layer->diff_id, error)) &&
           layer_apply(tree, spool, tar, LAYER_OF_IMAGE, error);
}

/* The names that sqfstar passes on its way to each entry, and to the first name of a hard link. */
static uint64_t search_cost(const struct node *directory, uint32_t passed)
{
    uint64_t cost = 0;
    for (struct list *at = directory->children.next; at != &directory->children; at = at->next) {
        const struct node *node = CONTAINER_OF(at, struct node, sibling);
        cost += passed + node->inode->search_cost + search_cost(node, passed);
        if (!node->inode->search_cost)
            node->inode->search_cost = passed;
        passed++;
    }
    return cost;
}

static bool write_root(struct root_tree *tree, int out, struct error *error)
{
    if (list_empty(&tree->root->children))
        return fail(error, "it holds no files; check how it was made");
    if (search_cost(tree->root, 0) > SEARCH_COST_MAX)
        return fail(error, "its directories are too crowded; spread the files over more of them");
    if (!write_all(out, &tree->latest_time, sizeof tree->latest_time))
        return fail(error, "cannot pass the data on");
    return tar_write(tree, out, error);
}

static bool flatten_layers(const struct flattening *job, struct root_tree *files,
                           struct spool *spool, struct error *error)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    AUTO_BUFFER struct buffer settings = {0};
    AUTO_ROOT_TREE struct root_tree tree;
    root_tree_open(&tree);
    tree.metadata = files->metadata; /* both trees are in memory at once */
    if (!manifest_read(files, job->name, &manifest, error) ||
        !manifest_settings(&manifest, &settings, error))
        return false;
    if (!write_all(job->settings, buffer_bytes(&settings), settings.length))
        return fail_errno(error, "cannot write in the image store");
    spool_forgive(spool);
    for (size_t i = 0; i < manifest.layer_count; i++)
        if (!apply_verified(&tree, spool, &manifest.layers[i], error))
            return fail(error, "layer %zu: %s", i + 1, error->text);
    return write_root(&tree, job->out, error);
}

bool flatten(const struct flattening *job, struct error *error)
{
    struct spool spool = {.fd = job->spool, .allowance = job->allowance};
    struct extent tar;
    AUTO_ROOT_TREE struct root_tree files;
    root_tree_open(&files);
    if (!spool_take_input(&spool, job->in, &tar, error) ||
        !layer_apply(&files, &spool, tar, LAYER_ALONE, error))
        return false;
    return job->name && manifest_is_present(&files) ? flatten_layers(job, &files, &spool, error)
                                                    : write_root(&files, job->out, error);
}
