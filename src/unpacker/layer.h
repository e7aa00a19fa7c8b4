/* Applies a tar to a tree. */
#pragma once

#include "unpacker/root_tree.h"
#include "unpacker/spool.h"

enum layer_kind {
    LAYER_OF_IMAGE, /* may hold whiteouts */
    LAYER_ALONE,    /* no digest shows that it is whole, so its end mark must */
};

MUST_CHECK bool layer_apply(struct root_tree *tree, struct spool *spool, struct extent tar,
                            enum layer_kind kind, struct error *error);
