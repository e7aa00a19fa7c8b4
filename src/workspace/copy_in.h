/* The copy of the user's directory that a sandbox works on. */
#pragma once

#include "base/process.h"

struct workspace {
    char path[PATH_MAX];
    bool include_ignored;
    char only[NAME_MAX + 1];      /* if set, the one entry of `path` that is copied */
    char manifest_path[PATH_MAX]; /* if set, where to note what was sent */
    struct strings left_out;      /* absolute paths, such as Bulkhead's own state */
};

/* Refuses what is too much to give away: / and the home directory. */
MUST_CHECK bool workspace_open(struct workspace *workspace, const char *path, struct error *error);
void workspace_free(struct workspace *workspace);
/* Starts a child that writes the copy to `out` as a tree, and its complaints to `errors`. */
MUST_CHECK bool workspace_start_packing(const struct workspace *workspace, int out, int errors,
                                        struct child *child, struct error *error);
