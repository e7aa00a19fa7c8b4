/* Gives the host back the room of files that the guest has deleted. */
#pragma once

#include "base/loop.h"

void trim_now_and_then(struct loop *loop);
