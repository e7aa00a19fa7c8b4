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
/* The supervisor's way to send, which does not block. False if it must try again; a packet is
 * lost only to a peer that has gone. */
MUST_CHECK bool packet_offer(int socket, const uint8_t *bytes, size_t length, int fd);
/* A jailed program's, which blocks. False if the supervisor has gone. */
MUST_CHECK bool packet_tell(int socket, const uint8_t *bytes, size_t length);
/* For one that arrived and made no sense: closes its descriptor. */
enum arrival packet_reject(int *fd);
