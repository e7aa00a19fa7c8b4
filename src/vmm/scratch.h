/* The disk that takes all of a guest's writes. */
#pragma once

#include "base/home.h"

extern const struct tool tool_mke2fs;

/* A sparse file of zeros, or -1. */
int scratch_create(const char *path, uint64_t size, struct error *error);
/* Puts an empty ext4 on it. The host never mounts it. */
MUST_CHECK bool scratch_format(int fd, bool is_kept, struct error *error);
MUST_CHECK bool scratch_format_volume(int fd, struct error *error);
