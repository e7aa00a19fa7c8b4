#include "policy/presets.h"

#include <strings.h>

const struct preset presets[] = {
#include "presets.inc"
    {0},
};

const struct preset *preset_find(const char *name, struct error *error)
{
    for (const struct preset *preset = presets; preset->name; preset++)
        if (strcasecmp(preset->name, name) == 0)
            return preset;
    error_set(error, "there is no preset %s; there are @public", name);
    for (const struct preset *preset = presets; preset->name; preset++)
        error_set(error, "%s, %s", error->text, preset->name);
    return NULL;
}
