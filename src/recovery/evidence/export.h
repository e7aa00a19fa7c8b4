/* Gathers what this host knows of some sandboxes into a bundle. It mounts nothing, and changes
 * nothing. */
#pragma once

#include "base/json.h"

struct export_request {
    char **names;      /* all sandboxes, if the first is NULL */
    uint64_t since_ms; /* of those that have left only events, the ones this recent; 0: all */
    const char *path;  /* "-" for standard output */
    bool memory;
};

/* `head`, `size`, `sandboxes`, `rotate` and `gaps`. NULL on failure, which leaves no file. */
json_t *evidence_export(const struct export_request *request, struct error *error);
