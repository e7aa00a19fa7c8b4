/* The guest's TCP connections to the world, of which a new gate knows nothing. */
#pragma once

/* Has the kernel load what the next call needs, so that no clone waits for that. */
void connections_prepare(void);
/* Whoever waits on one gets ECONNABORTED. */
void connections_reset(void);
