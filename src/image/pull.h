/* Fetches images from registries, through skopeo. */
#pragma once

#include "base/home.h"

extern const struct tool tool_skopeo;

/* True if it begins with a host, as docker.io/library/debian does. */
bool reference_names_registry(const char *reference);
/* Leaves an OCI archive in `work`. Returns it opened, or -1. */
int pull_archive(const char *reference, const char *work, struct error *error);
