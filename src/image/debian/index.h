/* The texts of Debian's archive: Release, Packages, and what gpgv says of a signature. Some are
 * read before their signature can be checked. */
#pragma once

#include "base/digest.h"
#include "base/text.h"

/* A file of the archive, as an index describes it. */
struct listed_file {
    char path[256]; /* relative, and without `..` */
    struct digest digest;
    uint64_t size;
};

struct package {
    char name[128], version[64], depends[1024];
    struct listed_file file;
};

enum {
    KERNEL_PACKAGES_MAX = 8
};

struct kernel_packages {
    struct package items[KERNEL_PACKAGES_MAX]; /* the first only depends on the others */
    size_t count;
};

/* The first line of a field in the paragraph that `text` begins with. False if it does not fit. */
MUST_CHECK bool index_field(const char *text, const char *name, char *out, size_t capacity);
MUST_CHECK bool release_find_file(const char *release, const char *path, struct listed_file *out);
/* Without a `version`, the newest. */
MUST_CHECK bool packages_find(const char *packages, const char *name, const char *version,
                              struct package *out);
/* The newest cloud kernel, which is one package up to Debian 13 and several from then on. */
MUST_CHECK bool packages_find_kernel(const char *packages, struct kernel_packages *out);

/* Whether gpgv's status lines show one text, signed by one of Debian's pinned keys. */
bool status_shows_debians_signature(const char *status);
