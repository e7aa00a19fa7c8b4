/* Where Bulkhead keeps things, and where its own programs are. */
#pragma once

#include "base/files.h"

enum home_kind {
    HOME_STATE, /* what the user would miss: images, events */
    HOME_CACHE, /* what can be made again */
};

/* Where `name` would be in that place. Nothing is created. */
MUST_CHECK bool home_path(enum home_kind kind, const char *name, char out[PATH_MAX],
                          struct error *error);
/* The absolute path of `folder` in that place, created if need be. */
MUST_CHECK bool home_directory(enum home_kind kind, const char *folder, char out[PATH_MAX],
                               struct error *error);

/* One of Bulkhead's own programs: beside this one, or in ../libexec/bulkhead. */
MUST_CHECK bool own_program(const char *name, char out[PATH_MAX], struct error *error);

/* A program that Bulkhead relies on, and the Debian package that has it. */
struct tool {
    const char *name, *package;
};

/* Searches the absolute directories in PATH, and then the sbin directories. A name may also be an
 * absolute path. */
MUST_CHECK bool tool_find(const struct tool *tool, char out[PATH_MAX], struct error *error);
