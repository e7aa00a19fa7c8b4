/* Puts IP fragments together, a few packets at a time. Any overlap discards the packet. */
#pragma once

#include "gate/gate.h"
#include "gate/uplink/ip_address.h"

struct packet;

enum {
    PARTIAL_PACKETS_MAX = 8,
    FRAGMENT_BLOCK = 8
};

struct partial_packet {
    bool in_use;
    uint8_t protocol;
    uint32_t id;
    struct ip_address source, destination;
    uint64_t started;
    uint64_t number; /* in the order of arrival: a batch of frames has one time */
    uint32_t length; /* 0 until the last fragment is in */
    uint32_t filled, highest;
    uint8_t blocks[(IP_LENGTH_MAX + 1) / FRAGMENT_BLOCK / 8];
    uint8_t bytes[IP_LENGTH_MAX];
};

struct reassembly {
    struct partial_packet packets[PARTIAL_PACKETS_MAX];
    uint64_t begun;
};

/* `packet` holds the fragment. If that completes it, it holds the whole until the next call. */
MUST_CHECK bool reassemble(struct reassembly *reassembly, struct gate *gate,
                           const struct bh_frame *frame, struct packet *packet);
void reassembly_clear(struct reassembly *reassembly);
