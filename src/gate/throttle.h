/* A limit on packets and bytes a second, in one direction. */
#pragma once

#include "base/loop.h"

struct bucket {
    uint64_t per_second; /* 0 for no limit */
    int64_t thousandths; /* negative after a frame larger than what was left */
};

struct throttle {
    struct bucket packets, bytes;
    uint64_t filled_at;
    struct timer wake;
};

void throttle_init(struct throttle *throttle, uint64_t packets_per_second,
                   uint64_t bytes_per_second);
/* If not, the loop is woken when it will. */
bool throttle_allows(struct throttle *throttle, struct loop *loop);
void throttle_charge(struct throttle *throttle, uint64_t packets, uint64_t bytes);
