/* IPv6 neighbour discovery (RFC 4861). The gateway answers for its own addresses only, and
 * advertises a prefix from which a guest makes its own. */
#pragma once

#include "gate/uplink/sockets.h"

/* Whether an ICMPv6 message is about the link: discovery, or a multicast listener's report. */
bool neighbours_concerned(const struct packet *message);
void neighbours_take(struct sockets *sockets, const struct packet *message);
/* Keeps the route alive: a guest asks for it once, and never again. */
void neighbours_advertise_regularly(struct sockets *sockets);
