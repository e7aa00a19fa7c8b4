/* The gateway answers pings itself. No ICMP or ICMPv6 goes beyond it. */
#pragma once

#include "gate/uplink/sockets.h"

void icmp_take(struct sockets *sockets, const struct packet *packet);
/* Makes the guest's UDP socket fail at once, with "connection refused". */
void icmp_refuse_datagrams(struct sockets *sockets, const struct flow_key *key);
