/* Contracts for parse.h and parse.c. */
#pragma once

#include "model.h"

#define PARSING(size) \
    (\valid(layout) && \valid_read(SPAN(bytes, size)) && \separated(layout, SPAN(bytes, size)))

/* TCP segmentation may leave the IP length zero; such a frame is parsed again, strictly. */
#define EXACT (\result == BH_ACCEPTED && leniency != LENIENT_TCP)

/* As parse_link() leaves it. */
#define BEFORE_IP \
    (14 <= layout->network <= layout->length <= BH_FRAME_MAX && layout->fragment_offset == 0)

/*@ requires \valid_read(layout);
    assigns \nothing;
    ensures \result != 0 <==> whole(layout); */
static inline bool has_transport(const struct bh_layout *layout);

/*@ requires \valid_read(layout);
    assigns \nothing;
    ensures \result == (layout->protocol == 6 ? 16 : 6); */
static inline uint32_t checksum_offset(const struct bh_layout *layout);

/*@ requires PARSING(layout->length) && 14 <= layout->length <= BH_FRAME_MAX;
    assigns layout->ethertype, layout->network, layout->transport;
    ensures fits: \result == BH_ACCEPTED ==>
        14 <= layout->network == layout->transport <= layout->length;
    ensures described: \result == BH_ACCEPTED ==> describes_link(layout, bytes); */
static enum bh_rule parse_link(const uint8_t *bytes, uint32_t max_tags, struct bh_layout *layout);

/*@ requires \valid(layout) && stated <= 65535;
    requires origin <= layout->transport <= layout->length <= BH_FRAME_MAX;
    assigns layout->length;
    ensures fits: layout->transport <= layout->length <= \old(layout->length);
    ensures described: EXACT ==> layout->length == origin + stated; */
static enum bh_rule trim_to_ip_length(uint32_t origin, uint32_t stated, enum leniency leniency,
                                      struct bh_layout *layout);

/*@ requires inside: size <= 60 && \valid_read(SPAN(ip, size));
    assigns \nothing; */
static bool has_route_option(const uint8_t *ip, uint32_t size);

/*@ requires PARSING(layout->length) && BEFORE_IP;
    assigns layout->length, layout->ip_version, CHAIN_FIELDS(layout);
    ensures layout->length <= \old(layout->length);
    ensures fits: \result == BH_ACCEPTED ==> ip_header_fits(layout);
    ensures described: EXACT ==> describes_ip4(layout, bytes); */
static enum bh_rule parse_ip4(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout);

/*@ assigns \nothing;
    ensures \result != 0 <==> extension(protocol); */
static bool is_extension(uint8_t protocol);

/*@ requires PARSING(layout->length) && ip_header_fits(layout) && layout->ip_version == 6;
    assigns CHAIN_FIELDS(layout);
    ensures fits: \result == BH_ACCEPTED ==> ip_header_fits(layout);
    ensures described: \result == BH_ACCEPTED ==>
        layout->protocol_field == \old(layout->transport) &&
        layout->protocol == bytes[layout->protocol_field] &&
        layout->transport == layout->protocol_field +
            extension_size(\old(layout->protocol), bytes[layout->protocol_field + 1]); */
static enum bh_rule parse_extension(const uint8_t *bytes, struct bh_layout *layout);

/*@ requires PARSING(layout->length) && BEFORE_IP;
    assigns layout->length, layout->ip_version, CHAIN_FIELDS(layout);
    ensures layout->length <= \old(layout->length);
    ensures fits: \result == BH_ACCEPTED ==> ip_header_fits(layout);
    ensures described: EXACT ==> describes_ip6(layout, bytes); */
static enum bh_rule parse_ip6(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout);

/*@ requires PARSING(layout->length) && layout->transport <= layout->length <= BH_FRAME_MAX;
    assigns layout->payload;
    ensures fits: \result == BH_ACCEPTED ==>
        layout->transport + 20 <= layout->payload <= layout->length; */
static enum bh_rule parse_tcp(const uint8_t *bytes, struct bh_layout *layout);

/*@ requires PARSING(layout->length) && layout->transport <= layout->length <= BH_FRAME_MAX;
    assigns layout->payload;
    ensures fits: \result == BH_ACCEPTED ==>
        layout->transport + 8 == layout->payload <= layout->length; */
static enum bh_rule parse_udp(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout);

/*@ requires \valid_read(layout) && ip_header_fits(layout);
    assigns \nothing; */
static bool reassembles_too_large(const struct bh_layout *layout);

/*@ requires PARSING(length) && 14 <= length <= BH_FRAME_MAX;
    assigns *layout;
    ensures layout->length <= length;
    ensures fits: \result == BH_ACCEPTED ==> headers_fit(layout);
    ensures described: EXACT ==> describes(layout, bytes); */
enum bh_rule frame_parse(const uint8_t *bytes, uint32_t length, uint32_t max_vlan_tags,
                         enum leniency leniency, struct bh_layout *layout);
