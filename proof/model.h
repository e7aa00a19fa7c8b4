/* The terms that the contracts are written in. */
#pragma once

#include "frame/offload.h"
#include "frame/parse.h"

#define SPAN(bytes, size) ((bytes) + (0 .. (size) - 1))

#define CHAIN_FIELDS(l) \
    l->transport, l->protocol_field, l->protocol, l->source_routed, l->fragment_offset, \
    l->more_fragments, l->is_fragment

/*@
logic integer be16(uint8_t *at) = at[0] * 256 + at[1];

predicate extension(integer protocol) =
    protocol == 0 || protocol == 43 || protocol == 44 || protocol == 51 || protocol == 60;

// RFC 8200, 4 and RFC 4302, 2.2.
logic integer extension_size(integer protocol, integer stated) =
    protocol == 44 ? 8 : protocol == 51 ? (stated + 2) * 4 : (stated + 1) * 8;

// The link header and the IP header lie in order inside the packet.
predicate ip_header_fits(struct bh_layout *l) =
    14 <= l->network <= l->transport <= l->length <= BH_FRAME_MAX &&
    (l->ip_version == 0 || l->ip_version == 4 || l->ip_version == 6) &&
    (l->ip_version == 4 ==> l->network + 20 <= l->transport <= l->network + 60) &&
    (l->ip_version == 6 ==> l->network + 40 <= l->transport) &&
    (l->ip_version != 0 ==> l->network <= l->protocol_field < l->transport) &&
    l->fragment_offset <= 65535 && (l->fragment_offset != 0 ==> l->is_fragment != 0);

// An unfragmented TCP segment or UDP datagram.
predicate whole(struct bh_layout *l) =
    l->ip_version != 0 && l->is_fragment == 0 && (l->protocol == 6 || l->protocol == 17);

predicate headers_fit(struct bh_layout *l) =
    ip_header_fits(l) && l->transport <= l->payload <= l->length &&
    (whole(l) ==> l->transport + (l->protocol == 6 ? 20 : 8) <= l->payload);

predicate describes_link(struct bh_layout *l, uint8_t *bytes) =
    l->ethertype == be16(bytes + l->network - 2) &&
    l->ethertype != 0x8100 && l->ethertype != 0x88a8;

predicate describes_ip4(struct bh_layout *l, uint8_t *bytes) =
    l->ip_version == 4 && l->transport == l->network + bytes[l->network] % 16 * 4 &&
    l->protocol == bytes[l->network + 9] && l->length == l->network + be16(bytes + l->network + 2);

predicate describes_ip6(struct bh_layout *l, uint8_t *bytes) =
    l->ip_version == 6 && l->protocol == bytes[l->protocol_field] &&
    (l->fragment_offset == 0 ==> !extension(l->protocol)) &&
    l->length == l->network + 40 + be16(bytes + l->network + 4);

// Ties the layout to the bytes. Without this, "past the IP header" would be the parser's word.
predicate describes(struct bh_layout *l, uint8_t *bytes) =
    describes_link(l, bytes) &&
    (l->ethertype == 0x0800 ==> describes_ip4(l, bytes)) &&
    (l->ethertype == 0x86dd ==> describes_ip6(l, bytes)) &&
    (l->ethertype != 0x0800 && l->ethertype != 0x86dd ==>
        l->ip_version == 0 && l->transport == l->network);

// Two bytes at `field` lie past the IP header and inside the packet.
predicate field_in_place(struct bh_layout *l, integer field) =
    l->transport <= field && field + 2 <= l->length;

logic integer outer_field(struct bh_layout *l) = l->transport + (l->protocol == 6 ? 16 : 6);

// What room_after() gives.
logic integer room(struct bh_config *c, struct bh_layout *l, integer end) =
    (c->flags & BH_TERMINATING) != 0 ? BH_FRAME_MAX : \max(0, c->mtu - (end - l->network));

// What is left to cut lies inside the packet, and a piece fits in the scratch buffer.
predicate shape_fits(struct bh_frame *f) =
    f->shape <= BH_FRAGMENT_UDP &&
    (f->shape != BH_PLAIN ==> whole(&f->layout) && f->segment_size > 0) &&
    (f->shape == BH_TSO ==> f->layout.protocol == 6) &&
    (f->shape == BH_SEGMENT_TCP || f->shape == BH_SEGMENT_UDP ==>
        f->layout.payload + f->progress <= f->layout.length) &&
    (f->shape == BH_FRAGMENT_UDP ==>
        f->layout.transport + f->progress <= f->layout.length &&
        (f->layout.ip_version == 6 ==> f->layout.transport + 8 + f->segment_size <= BH_FRAME_MAX));

// What bh_frame_check() hands to bh_frame_next(), and that to its next call.
predicate ready(struct bh_frame *f) =
    headers_fit(&f->layout) && shape_fits(f) && (f->checksum_pending != 0 ==> whole(&f->layout));
*/
