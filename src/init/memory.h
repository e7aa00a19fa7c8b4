/* Running out of memory. */
#pragma once

#include "base/loop.h"

/* Out of memory, a kernel can go on reclaiming the same few pages and never kill anything. This
 * asks it to, once that is all that it does. */
void memory_end_stalls(struct loop *loop);
/* How many processes the kernel has killed for lack of it. */
uint64_t memory_victims(void);
