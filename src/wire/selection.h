/* Which results were asked for. The guest packs by it, and the host checks by it again. */
#pragma once

#include "base/text.h"

/* True if `path` is one of `wanted` or beneath one, or is a directory on the way to one. Nothing
 * called .git is ever selected. Paths are relative and clean; "." is everything. */
bool is_selected(const struct strings *wanted, const char *path, bool is_directory);
/* Whether any component is .git, as a file system that ignores case would read it. */
bool has_git_component(const char *path);
