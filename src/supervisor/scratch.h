/* The disk that takes all of a guest's writes. */
#pragma once

#include "base/home.h"

extern const struct tool tool_mke2fs;

/* A sparse file with an empty ext4 on it, or -1. The host never mounts it. */
int scratch_create(const char *path, uint64_t size, bool is_kept, struct error *error);
