/* Brings files from a mirror of Debian's archive into a directory of the same layout. */
#pragma once

#include "base/files.h"
#include "image/debian/index.h"

struct mirror {
    char place[PATH_MAX]; /* a URL, or a directory */
    char copy[PATH_MAX];  /* the directory that we fill */
};

/* `copied` gets the path of our copy. Fails with ERROR_NOT_FOUND if the mirror lacks the file. */
MUST_CHECK bool mirror_fetch(const struct mirror *mirror, const char *path, uint64_t size_max,
                             char copied[PATH_MAX], struct error *error);
/* The same, and it must be what the index says. One that we have already is only checked. */
MUST_CHECK bool mirror_fetch_listed(const struct mirror *mirror, const struct listed_file *file,
                                    char copied[PATH_MAX], struct error *error);
