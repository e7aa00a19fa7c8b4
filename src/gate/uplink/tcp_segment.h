/* TCP segments on the wire. */
#pragma once

#include "gate/uplink/reply.h"

enum {
    WINDOW_SCALE = 7,
};

struct segment {
    struct flow_key key;
    uint32_t sequence, acknowledged;
    uint8_t flags;
    uint16_t window; /* as in the header, unscaled */
    uint32_t length; /* of the payload */
    const uint8_t *payload;
    bool is_lent; /* the payload is in the guest's buffers already */
    /* In a SYN these are options. Otherwise a longer payload is for the guest to cut up. */
    uint16_t segment_size;
    bool has_scale;
    uint8_t scale;
};

/* The frame core has checked that the header fits. */
struct segment segment_parse(const struct packet *packet);
/* Any payload is at segment_payload() already. */
void segment_send(struct sockets *sockets, const struct segment *segment);
/* The reset for a segment that belongs to no flow. */
void segment_refuse(struct sockets *sockets, const struct segment *stray);

static inline uint16_t largest_segment(const struct sockets *sockets, const struct flow_key *key)
{
    return (uint16_t)(sockets->gate->config.mtu - ip_header_size(key->address) - TCP_SIZE);
}

static inline uint8_t *segment_payload(struct sockets *sockets)
{
    return sockets->out + REPLY_TRANSPORT + TCP_SIZE;
}
