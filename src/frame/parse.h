/* Finds a frame's headers and checks that each lies inside it. Changes nothing. */
#pragma once

#include "frame/checksum.h"

/* With segmentation offload, honest guests leave some fields for the device to fill in. */
enum leniency {
    STRICT,
    LENIENT_TCP, /* the IPv4 header checksum; an IP length of zero */
    LENIENT_UDP, /* the IPv4 header checksum; the UDP length */
};

enum bh_rule frame_parse(const uint8_t *bytes, uint32_t length, uint32_t max_vlan_tags,
                         enum leniency leniency, struct bh_layout *layout);

/* True if the frame holds a whole TCP segment or UDP datagram. */
static inline bool has_transport(const struct bh_layout *layout)
{
    return layout->ip_version != 0 && !layout->is_fragment &&
           (layout->protocol == PROTO_TCP || layout->protocol == PROTO_UDP);
}

static inline uint32_t checksum_offset(const struct bh_layout *layout)
{
    return layout->protocol == PROTO_TCP ? TCP_CHECKSUM : UDP_CHECKSUM;
}
