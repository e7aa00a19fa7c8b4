/* Makes squashfs root file systems, without root. */
#pragma once

#include "base/home.h"

extern const struct tool tool_sqfstar, tool_mksquashfs;

/* Leaves the result in `work`, at `built`. Only jailed programs read the tar. */
MUST_CHECK bool root_from_tar(const char *tar, const char *work, char built[PATH_MAX],
                              struct error *error);
/* Made from the host's static busybox, and cached. */
MUST_CHECK bool root_open_built_in(int *fd, struct error *error);
MUST_CHECK bool root_find_busybox(char path[PATH_MAX], struct error *error);
