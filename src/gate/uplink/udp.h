/* UDP: a connected socket for each pair of endpoints, until it has been idle for a while. */
#pragma once

#include "gate/uplink/sockets.h"

void udp_take(struct sockets *sockets, const struct packet *datagram);
