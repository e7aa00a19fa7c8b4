/* What `diff` has shown of a sandbox, which may go on changing its files afterwards. */
#pragma once

#include "workspace/changes.h"

/* `directory` is the sandbox's. What was shown of other paths stays noted. */
MUST_CHECK bool reviewed_note(const char *directory, const struct changes *shown,
                              struct error *error);

/* The changes that it has not shown as they are now. */
struct unreviewed {
    size_t count;
    const char *first;
    bool had_diff;
};

MUST_CHECK bool reviewed_compare(const char *directory, const struct changes *changes,
                                 struct unreviewed *out, struct error *error);
