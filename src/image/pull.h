/* Fetches images from registries, through skopeo. */
#pragma once

#include "base/digest.h"
#include "base/home.h"

extern const struct tool tool_skopeo;

/* What the registry has under that name now. If it does not say, pull_archive() will tell why. */
MUST_CHECK bool pull_manifest_digest(const char *reference, struct digest *out);
/* Leaves an OCI archive in `work`. Returns it opened, or -1. */
int pull_archive(const char *reference, const char *work, struct error *error);
