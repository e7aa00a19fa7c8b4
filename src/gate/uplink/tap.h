/* The uplink to a real tap. It writes only what the frame core gives it, and has no policy. */
#pragma once

#include "gate/gate.h"

/* Owns `fd`, which has a 12-byte header. */
struct uplink *tap_uplink_new(struct gate *gate, int fd);
