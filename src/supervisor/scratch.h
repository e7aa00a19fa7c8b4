/* The disk that takes all of a guest's writes. */
#pragma once

#include "base/home.h"

extern const struct tool tool_mke2fs;

/* A sparse file with an empty ext4 on it, or -1. The host never mounts it. Without a `kept_path` it
 * has no name, so that even a crash leaves nothing. */
int scratch_create(uint64_t size, const char *kept_path, struct error *error);
