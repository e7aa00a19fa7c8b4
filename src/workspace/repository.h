/* Where a repository's parts are, found without running git. */
#pragma once

#include "base/files.h"

struct repository {
    char top[PATH_MAX];
    char own[PATH_MAX];    /* its .git directory */
    char common[PATH_MAX]; /* for a worktree, the main one's; else empty */
};

/* The one that `directory` lies in. */
bool find_repository(const char *directory, struct repository *repository);
