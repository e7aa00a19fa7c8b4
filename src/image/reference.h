/* References to a registry's images, as Docker spells them. */
#pragma once

#include "base/base.h"

struct reference {
    char text[300];
};

bool reference_names_registry(const char *reference);
/* True if it says whose image it is: it names a registry, or is a tagged one of Docker's official
 * images. A mistyped local name is neither, or at least is no stranger's. */
bool reference_is_explicit(const char *reference);
/* With its host and its tag, or with its digest, which then alone decides. */
struct reference reference_in_full(const char *reference);
