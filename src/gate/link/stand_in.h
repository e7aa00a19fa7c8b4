/* The link to a VMM that believes it has a tap: one record a packet, on a socket. */
#pragma once

#include "gate/gate.h"

struct link *stand_in_new(struct gate *gate);
