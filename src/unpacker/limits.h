/* What an image may ask of the host. docs/images.md lists the same. */
#pragma once

#include "base/base.h"

#define IMAGE_SIZE_MAX (64 * GIB)
/* An archive may unpack to this much, and EXPANSION_MAX times its own size on top. */
#define EXPANSION_FREE GIB
/* sqfstar searches directories name by name. This is what one with 100,000 entries costs it. */
#define SEARCH_COST_MAX UINT64_C(5000000000)

enum {
    EXPANSION_MAX = 200,
    LAYERS_MAX = 1000,
    ENTRIES_MAX = 2 * 1000 * 1000, /* in all layers together */
    DEPTH_MAX = 256,
    LINKS_FOLLOWED_MAX = 40,  /* as in Linux */
    METADATA_MAX = 512 * MIB, /* names, link targets and attributes, with these on top: */
    NAME_COST = 96,
    INODE_COST = 96,
    ATTRIBUTE_COST = 64,
    ATTRIBUTES_MAX = 256,          /* on one file */
    ATTRIBUTE_SIZE_MAX = 64 * KIB, /* as in Linux */
    DOCUMENT_MAX = 4 * MIB,        /* a manifest, an index or a configuration */
    INDEX_DEPTH_MAX = 4,
    SETTINGS_MAX = 256 * KIB, /* User, Env and the command */
};
