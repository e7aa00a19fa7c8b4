/* What one sandbox's events add up to: what it was given, whom it reached, and what to rotate. */
#pragma once

#include "audit/values.h"

/* Of the first `size` bytes of the log at `fd`, which is -1 if there is none. */
json_t *summary_of_events(int fd, uint64_t size);
