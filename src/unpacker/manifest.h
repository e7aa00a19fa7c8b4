/* Finds one image's layers and settings in a `docker save` or OCI archive. */
#pragma once

#include "base/json.h"
#include "unpacker/root_tree.h"

struct manifest_layer {
    struct extent blob;
    const char *digest;  /* of the blob; NULL where `docker save` gives none */
    const char *diff_id; /* of the tar in it */
};

struct manifest {
    struct manifest_layer *layers; /* lowest first */
    size_t layer_count;
    json_t *document, *config; /* these own the strings */
};

/* Whether the archive's `files` are an image's parts, and not a root file system. */
bool manifest_is_present(const struct root_tree *files);
/* `name` chooses among several images. Verifies the documents, but not the layers. */
MUST_CHECK bool manifest_read(struct root_tree *files, const char *name, struct manifest *manifest,
                              struct error *error);
/* User, and then each of Env, each with a NUL after it. */
MUST_CHECK bool manifest_settings(const struct manifest *manifest, struct buffer *out,
                                  struct error *error);
void manifest_free(struct manifest *manifest);
#define AUTO_MANIFEST __attribute__((cleanup(manifest_free)))
