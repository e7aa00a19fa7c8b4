/* SipHash-2-4, for tables whose keys the guest chooses. */
#pragma once

#include "base/base.h"

struct hash_key {
    uint64_t low, high;
};

uint64_t siphash(const struct hash_key *key, const void *bytes, size_t length);
