/* Finds Debian's newest cloud kernel and fetches it, with no apt and no root. The chain of trust:
 * a pinned fingerprint, the signed InRelease, the digest of Packages, the digest of each package.
 */
#pragma once

#include "image/debian/mirror.h"
#include "image/kernel.h"

#define DEFAULT_SUITE "trixie"

struct kernel_offer {
    struct mirror mirror;
    struct kernel_packages packages;
};

/* What it fetches goes beneath `work`, in debian/ and debian-security/. */
MUST_CHECK bool debian_find_kernel(const struct kernel_origin *origin, const char *work,
                                   struct kernel_offer *offer, struct error *error);
/* Adds the path of each package to `files`. */
MUST_CHECK bool debian_fetch_kernel(const struct kernel_offer *offer, struct strings *files,
                                    struct error *error);
