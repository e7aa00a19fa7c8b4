/* One kernel in the cache: a directory with the pieces that a guest needs. */
#pragma once

#include "image/kernel.h"
#include "image/kernel/source.h"

#define ENTRY_FORMAT "3"

bool entry_is_whole(const char *entry);
/* It appears whole or not at all. `work` is a directory beside it. */
MUST_CHECK bool entry_build(const struct kernel_source *source, const char *work, const char *entry,
                            struct error *error);
/* All but `initrd`. */
MUST_CHECK bool entry_describe(const char *entry, struct kernel *kernel, struct error *error);
MUST_CHECK bool entry_open(const char *entry, struct kernel *kernel, struct error *error);
