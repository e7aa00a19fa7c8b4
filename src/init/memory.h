/* Running out of memory. */
#pragma once

#include "base/loop.h"

/* Out of memory, a kernel can go on reclaiming the same few pages and never kill anything. This
 * kills in its place, once that is all that it does. Call it before any worker is forked. */
void memory_end_stalls(struct loop *loop);
/* Children inherit it. The sandbox would end with one of ours, so only commands may be killed. */
void memory_spare_this_process(bool spared);
/* How many processes were killed for lack of it. */
uint64_t memory_victims(void);
/* To any disk, since the boot. */
uint64_t memory_bytes_written_out(void);
/* In bytes, by its label in /proc/meminfo. */
uint64_t memory_amount(const char *label);
