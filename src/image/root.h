/* Makes squashfs root file systems, without root. */
#pragma once

#include "base/home.h"
#include "image/store.h"

extern const struct tool tool_sqfstar, tool_mksquashfs;

struct built_root {
    char path[PATH_MAX];
    struct buffer settings; /* from the jail, unchecked; see settings.h */
};

/* Leaves the result in `work`. Only jailed programs read `input`. Without a `name`, which chooses
 * among an archive's images, it is taken for a root file system whatever it holds. */
MUST_CHECK bool root_from_archive(int input, const char *name, const char *work,
                                  struct built_root *built, struct error *error);
/* Made from the host's static busybox, and cached. */
MUST_CHECK bool root_open_built_in(struct image *image, struct error *error);
MUST_CHECK bool root_find_busybox(char path[PATH_MAX], struct error *error);
