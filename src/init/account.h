/* The image's users, read from its own files, since a static program has no name service. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    GROUPS_MAX = 256
};

struct account {
    uid_t user;
    gid_t groups[GROUPS_MAX]; /* the first is the primary one */
    size_t group_count;
    char name[NAME_MAX]; /* its number, if it has no entry */
    char home[PATH_MAX], shell[PATH_MAX];
};

/* USER[:GROUP], each a name or a number. Empty means root. */
MUST_CHECK bool account_find(const char *text, struct account *account, struct error *error);
/* Sets what a login would, wherever this process's environment has nothing. */
void account_export(const struct account *account);
void account_become(const struct account *account);
