/* One message a packet, between the supervisor and a jailed program. */
#pragma once

#include "base/base.h"

enum arrival {
    ARRIVED,
    NOTHING_YET,
    PEER_GONE,
    MALFORMED
};

/* Does not block. `*length` is the room in `bytes`, and then what came. `*fd` is the descriptor
 * that came along, or -1; if `fd` is NULL none may. */
enum arrival packet_receive(int socket, uint8_t *bytes, size_t *length, int *fd);
/* For one that arrived and made no sense: closes its descriptor. */
enum arrival packet_reject(int *fd);
