/* The disk that takes all of a guest's writes. It has no name, so even a crash leaves nothing. */
#pragma once

#include "base/home.h"

extern const struct tool tool_mke2fs;

/* A sparse file with an empty ext4 on it, or -1. The host never mounts it. */
int scratch_create(uint64_t size, struct error *error);
