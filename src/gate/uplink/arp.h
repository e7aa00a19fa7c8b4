/* Answers for the gateway's address and no other, so the guest's own probes find no conflict. */
#pragma once

#include "gate/uplink/sockets.h"

void arp_take(struct sockets *sockets, const struct bh_frame *frame);
