/* The beginnings by which issuers mark their tokens. All tokens of a kind share one, so it is no
 * secret, and clients check it. A placeholder has it in front. */
#pragma once

#include "base/base.h"

/* One from a fixed list, and never a pointer into `value`. Empty if it has none. */
const char *public_prefix_of(const char *value);
/* The length of the one that `bytes` end in, or 0. */
size_t public_prefix_at_end(const uint8_t *bytes, size_t length);
