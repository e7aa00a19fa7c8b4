/* The copy of the user's directory that a sandbox works on. */
#pragma once

#include "base/process.h"
#include "workspace/manifest.h"

struct workspace {
    char path[PATH_MAX];
    bool include_ignored;
    bool leaves_git_out;
    bool becomes_layer;
    bool is_packed; /* by another machine, and arrives on `packed_fd` */
    int packed_fd;
    const char *trusted_git;      /* if set, a directory that .git may lead into */
    char only[NAME_MAX + 1];      /* if set, the one entry of `path` that is copied */
    struct strings chosen;        /* if any, sorted: only these paths, with all beneath them */
    struct strings exactly;       /* if any, sorted: only these very paths */
    char manifest_path[PATH_MAX]; /* if set, where to note what was sent */
    struct strings left_out;      /* absolute paths, such as Bulkhead's own state */
};

/* Refuses what is too much to give away: / and the home directory. */
MUST_CHECK bool workspace_open(struct workspace *workspace, const char *path, struct error *error);
void workspace_free(struct workspace *workspace);
/* Starts a child that writes the copy to `out` as a tree, and its complaints to `errors`. */
MUST_CHECK bool workspace_start_packing(const struct workspace *workspace, int out, int errors,
                                        struct child *child, struct error *error);
/* What that copy would hold, sorted. */
MUST_CHECK bool workspace_scan(const struct workspace *workspace, struct manifest *manifest,
                               struct error *error);
/* A digest that changes whenever that would. It reads no file. */
MUST_CHECK bool workspace_fingerprint(const struct workspace *workspace, struct digest *fingerprint,
                                      struct error *error);
