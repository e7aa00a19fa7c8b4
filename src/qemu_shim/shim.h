#pragma once

/* The descriptor of the memory that a clone starts from, if it has one. */
#define SHIM_MEMORY_VARIABLE "BULKHEAD_SNAPSHOT_FD"
#define SHIM_FILE "bulkhead-qemu-shim.so"

enum {
    SHIM_HEADER_SIZE = 12 /* before each frame */
};
