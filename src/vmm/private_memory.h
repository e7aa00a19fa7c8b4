/* The memory of a clone, which is its snapshot's file with the pages that it has written on top. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A copy, in a file with no name; or -1. The guest should be stopped. */
int private_memory_copy(pid_t qemu, int snapshot, struct error *error);
