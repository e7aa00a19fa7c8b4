/* An emulated guest boots on one processor; vmm.c says why. */
#pragma once

#include "base/error.h"

/* Starts those that the kernel has left alone. It needs /sys. */
MUST_CHECK bool processors_start_rest(struct error *error);
