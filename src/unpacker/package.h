/* Debian's packages, of which kernels and keys are taken. */
#pragma once

#include "base/error.h"

#define PACKAGE_SIZE_MAX (2 * GIB) /* unpacked */

enum {
    PACKAGE_FILES_MAX = 50 * 1000,
    PACKAGE_DEPTH_MAX = 16
};

/* Writes only the regular files, so nothing in `directory` can lead out of it. */
MUST_CHECK bool package_unpack(int in, int directory, struct error *error);
