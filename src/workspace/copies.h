/* --copy and --bring: files from outside the workspace, which go in before the command starts. */
#pragma once

#include "base/files.h"

enum {
    BROUGHT_FILE_MAX = 16 * MIB
};

struct copies {
    struct strings copied, brought; /* each HOSTPATH:GUESTPATH */
};

/* They check the form, and make both paths absolute, but for a guest's that begins with ~/. */
MUST_CHECK bool copies_add_copied(struct strings *copied, const char *text, struct error *error);
MUST_CHECK bool copies_add_brought(struct strings *brought, const char *text, struct error *error);
void copies_free(struct copies *copies);

/* Each writes one tree to `out`, and adds its place in the guest to `places`, as struct job has
 * them. For a brought one that is missing or withheld there is neither. No brought file holds one
 * of `secrets`, which end with NULL. */
MUST_CHECK bool copies_pack_copied(const char *pair, int out, struct strings *places,
                                   struct error *error);
MUST_CHECK bool copies_pack_brought(const char *pair, const char *const *secrets, int out,
                                    struct strings *places, struct error *error);
