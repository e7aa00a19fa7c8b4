/* The ICMP error with which a router would answer a packet above its MTU. */
#pragma once

#include "bulkhead/frame.h"

/* Builds the record in `out` and returns its length, or 0 where no error is due. It comes from
 * the packet's own destination, since the gate has no address on that network. */
size_t too_big_reply(const struct bh_frame *frame, uint32_t mtu, uint8_t out[BH_RECORD_MAX]);
