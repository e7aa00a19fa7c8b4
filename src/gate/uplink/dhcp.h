/* A DHCP server with one address to give (RFC 2131). */
#pragma once

#include "gate/uplink/sockets.h"

bool dhcp_is_request(const struct packet *datagram);
void dhcp_take(struct sockets *sockets, const struct packet *datagram);
