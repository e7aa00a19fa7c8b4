/* What Docker and podman expect of a machine. */
#pragma once

#include "base/loop.h"
#include "wire/guest_message.h"

/* After the root was entered: their stores, and no leftovers of the last run. */
void containers_prepare(void);
/* In process 1. If an engine is installed by now: the files by which a container trusts the
 * sandbox's CA, and Docker's socket, whose first client starts the daemon. */
void containers_offer(struct loop *loop, const struct job *job);
