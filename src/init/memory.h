/* Running out of memory. */
#pragma once

#include "base/loop.h"

/* Out of memory, a kernel can go on reclaiming the same few pages and never kill anything. This
 * asks it to, once that is all that it does. */
void memory_end_stalls(struct loop *loop);
/* Whether the kernel has killed any process for lack of it. */
bool memory_ran_out(void);
