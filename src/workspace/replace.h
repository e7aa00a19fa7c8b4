/* Changes one entry of a tree in one step, following no link on the way to it. */
#pragma once

#include "base/error.h"

enum copy_style {
    AS_SAVED,    /* with the source's mode and time */
    AS_RECEIVED, /* with the mode of what it replaces, but for the execute bits; and today's time */
};

/* A directory is made empty, or left as it is. */
MUST_CHECK bool replace_with_copy(int tree, const char *path, int source_tree,
                                  const char *source_path, enum copy_style style,
                                  struct error *error);
/* A directory stays if it still holds something, such as files that git ignores. */
MUST_CHECK bool replace_remove(int tree, const char *path, char kind, struct error *error);
/* Removes what a replacement that was cut short left beside `path`. */
void replace_clean_up(int tree, const char *path);
