/* The link to QEMU's `-netdev stream`: each frame after a 4-byte length, with no offloads. */
#pragma once

#include "gate/gate.h"

struct link *stream_link_new(struct gate *gate);
