/* What only git can say about a workspace. Its configuration can name programs, so git always runs
 * in a jail that can read that repository and do nothing else. */
#pragma once

#include "base/home.h"

extern const struct tool tool_git;

/* Adds the ignored paths in `directory`, each after `prefix`. .gitignore files count even where
 * there is no repository. */
MUST_CHECK bool git_list_ignored(const char *directory, const char *prefix, struct strings *out,
                                 struct error *error);
/* A repository's configuration with only its shape left: no credential, program or include. */
MUST_CHECK bool git_clean_config(int fd, struct buffer *out, struct error *error);
/* Whether an entry of a repository's own directory is copied. Hooks and reflogs are not. */
bool git_needs(const char *name);
