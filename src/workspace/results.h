/* What --out brings back. A jailed unpacker writes the guest's stream into a fresh directory; only
 * after it has ended, and we have looked at every name there, does anything move into place. */
#pragma once

#include "base/process.h"

struct results {
    struct strings wanted;
    char directory[PATH_MAX];
    char rename_to[NAME_MAX + 1]; /* if set, the new name of the one entry that is wanted */
    bool must_exist;
    bool is_on_the_way; /* so whoever gets them in the end says what is absent */
    bool made_directory;
    struct staging staging;
};

MUST_CHECK bool results_want(struct results *results, const char *path, struct error *error);
/* Creates the directory, so that a mistake in it shows before the command has run. */
MUST_CHECK bool results_open(struct results *results, const char *directory, struct error *error);
MUST_CHECK bool results_start_unpacking(struct results *results, uint64_t size_max, int in,
                                        int errors, struct child *child, struct error *error);
/* Call it once the unpacker has ended well. */
MUST_CHECK bool results_deliver(struct results *results, struct error *error);
void results_free(struct results *results);
