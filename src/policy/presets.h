/* The named lists of hosts in data/presets. */
#pragma once

#include "base/error.h"

struct preset {
    const char *name; /* with its @ */
    const char *text; /* a policy file */
};

/* It ends with one that has no name. */
extern const struct preset presets[];

const struct preset *preset_find(const char *name, struct error *error);
