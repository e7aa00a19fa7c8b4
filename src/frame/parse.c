#include "frame/parse.h"

enum {
    IP6_EXTENSIONS_MAX = 16, /* RFC 8200 foresees seven; fragmenting may add one to these */
    OPTION_END = 0,
    OPTION_NOTHING = 1,
    OPTION_LOOSE_ROUTE = 131,
    OPTION_STRICT_ROUTE = 137,
};

static enum bh_rule parse_link(const uint8_t *bytes, uint32_t max_tags, struct bh_layout *layout)
{
    uint32_t network = ETHERNET_SIZE;
    uint16_t type = load_be16(bytes + network - 2);
    /*@ loop invariant ETHERNET_SIZE <= network <= layout->length;
        loop invariant type == be16(bytes + network - 2);
        loop assigns tags, network, type;
        loop variant layout->length - network; */
    for (uint32_t tags = 0; type == ETHER_VLAN || type == ETHER_VLAN_OUTER; tags++) {
        if (tags >= max_tags || network + VLAN_TAG_SIZE > layout->length)
            return BH_VLAN_DEPTH;
        network += VLAN_TAG_SIZE;
        type = load_be16(bytes + network - 2);
    }
    layout->ethertype = type;
    layout->network = network;
    layout->transport = network;
    return BH_ACCEPTED;
}

/* Ends the frame where its IP length says. That length counts from `origin`. */
static enum bh_rule trim_to_ip_length(uint32_t origin, uint32_t stated, enum leniency leniency,
                                      struct bh_layout *layout)
{
    if (stated == 0 && leniency == LENIENT_TCP)
        return layout->length - origin > IP_LENGTH_MAX ? BH_IP_LENGTH_ZERO : BH_ACCEPTED;
    if (origin + stated > layout->length || origin + stated < layout->transport)
        return BH_IP_LENGTH;
    layout->length = origin + stated;
    return BH_ACCEPTED;
}

static bool has_route_option(const uint8_t *ip, uint32_t size)
{
    uint32_t at = IP4_SIZE;
    /*@ loop invariant at <= size + 255;
        loop assigns at;
        loop variant size - at; */
    while (at + 1 < size && ip[at] != OPTION_END) {
        if (ip[at] == OPTION_LOOSE_ROUTE || ip[at] == OPTION_STRICT_ROUTE)
            return true;
        at += ip[at] == OPTION_NOTHING || ip[at + 1] == 0 ? 1 : ip[at + 1];
    }
    return false;
}

static enum bh_rule parse_ip4(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout)
{
    const uint8_t *ip = bytes + layout->network;
    uint32_t available = layout->length - layout->network;
    if (available < IP4_SIZE)
        return BH_IP4_HEADER;
    uint32_t size = ip[0] % 16U * 4;
    if (ip[0] / 16 != 4 || size < IP4_SIZE || size > available)
        return BH_IP4_HEADER;
    if (leniency == STRICT && sum_scalar(ip, size) != 0xffff)
        return BH_IP4_CSUM;
    uint32_t fragment = load_be16(ip + IP4_FRAGMENT);
    layout->ip_version = 4;
    layout->transport = layout->network + size;
    layout->protocol_field = layout->network + IP4_PROTOCOL;
    layout->protocol = ip[IP4_PROTOCOL];
    layout->source_routed = has_route_option(ip, size);
    layout->fragment_offset = fragment % (IP4_OFFSET_MASK + 1) * 8;
    layout->more_fragments = fragment / IP4_MORE_FRAGMENTS % 2 == 1;
    layout->is_fragment = layout->more_fragments || layout->fragment_offset != 0;
    return trim_to_ip_length(layout->network, load_be16(ip + IP4_LENGTH), leniency, layout);
}

static bool is_extension(uint8_t protocol)
{
    return protocol == PROTO_HOP_BY_HOP || protocol == PROTO_ROUTING ||
           protocol == PROTO_FRAGMENT || protocol == PROTO_AUTHENTICATION ||
           protocol == PROTO_OPTIONS;
}

/* Steps over the extension header at `transport`. */
static enum bh_rule parse_extension(const uint8_t *bytes, struct bh_layout *layout)
{
    const uint8_t *header = bytes + layout->transport;
    uint32_t available = layout->length - layout->transport;
    if (available < 8)
        return BH_IP6_CHAIN;
    uint32_t size = layout->protocol == PROTO_FRAGMENT         ? IP6_FRAGMENT_SIZE
                    : layout->protocol == PROTO_AUTHENTICATION ? (header[1] + 2U) * 4
                                                               : (header[1] + 1U) * 8;
    if (size > available)
        return BH_IP6_CHAIN;
    if (layout->protocol == PROTO_ROUTING)
        layout->source_routed = true;
    /* An atomic fragment (RFC 6946) is a whole packet, and must not undo an earlier real one. */
    if (layout->protocol == PROTO_FRAGMENT && !layout->is_fragment) {
        layout->fragment_offset = load_be16(header + 2) / 8U * 8;
        layout->more_fragments = header[3] % 2 == 1;
        layout->is_fragment = layout->more_fragments || layout->fragment_offset != 0;
    }
    layout->protocol_field = layout->transport;
    layout->protocol = header[0];
    layout->transport += size;
    return BH_ACCEPTED;
}

static enum bh_rule parse_ip6(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout)
{
    const uint8_t *ip = bytes + layout->network;
    if (layout->length - layout->network < IP6_SIZE || ip[0] / 16 != 6)
        return BH_IP6_HEADER;
    layout->ip_version = 6;
    layout->transport = layout->network + IP6_SIZE;
    layout->protocol_field = layout->network + IP6_NEXT;
    layout->protocol = ip[IP6_NEXT];
    enum bh_rule rule =
        trim_to_ip_length(layout->transport, load_be16(ip + IP6_LENGTH), leniency, layout);
    if (rule != BH_ACCEPTED)
        return rule;
    /* What follows the fragment header of a later fragment is data, whatever it claims to be. */
    /*@ loop invariant count <= IP6_EXTENSIONS_MAX + 1 && ip_header_fits(layout);
        loop invariant layout->protocol == bytes[layout->protocol_field];
        loop assigns count, CHAIN_FIELDS(layout);
        loop variant IP6_EXTENSIONS_MAX + 1 - count; */
    for (uint32_t count = 0; is_extension(layout->protocol) && layout->fragment_offset == 0;
         count++)
        if (count > IP6_EXTENSIONS_MAX || parse_extension(bytes, layout) != BH_ACCEPTED ||
            (count == IP6_EXTENSIONS_MAX && !layout->is_fragment))
            return BH_IP6_CHAIN;
    return BH_ACCEPTED;
}

static enum bh_rule parse_tcp(const uint8_t *bytes, struct bh_layout *layout)
{
    uint32_t available = layout->length - layout->transport;
    if (available < TCP_SIZE)
        return layout->is_fragment ? BH_FRAG_BOUNDS : BH_TCP_HEADER;
    uint32_t size = bytes[layout->transport + TCP_DATA_OFFSET] / 16U * 4;
    if (size < TCP_SIZE)
        return BH_TCP_HEADER;
    if (size > available)
        return layout->is_fragment ? BH_FRAG_BOUNDS : BH_TCP_HEADER;
    layout->payload = layout->transport + size;
    return BH_ACCEPTED;
}

static enum bh_rule parse_udp(const uint8_t *bytes, enum leniency leniency,
                              struct bh_layout *layout)
{
    uint32_t available = layout->length - layout->transport;
    if (available < UDP_SIZE)
        return layout->is_fragment ? BH_FRAG_BOUNDS : BH_UDP_LENGTH;
    uint32_t stated = load_be16(bytes + layout->transport + UDP_LENGTH);
    if (leniency != LENIENT_UDP &&
        (stated < UDP_SIZE || (stated > available && !layout->is_fragment)))
        return BH_UDP_LENGTH;
    layout->payload = layout->transport + UDP_SIZE;
    return BH_ACCEPTED;
}

static bool reassembles_too_large(const struct bh_layout *layout)
{
    uint32_t uncounted = layout->ip_version == 6 ? IP6_SIZE + IP6_FRAGMENT_SIZE : 0;
    return layout->fragment_offset + (layout->length - layout->network) > IP_LENGTH_MAX + uncounted;
}

enum bh_rule frame_parse(const uint8_t *bytes, uint32_t length, uint32_t max_vlan_tags,
                         enum leniency leniency, struct bh_layout *layout)
{
    *layout = (struct bh_layout){.length = length};
    enum bh_rule rule = parse_link(bytes, max_vlan_tags, layout);
    if (rule == BH_ACCEPTED && layout->ethertype == ETHER_IP4)
        rule = parse_ip4(bytes, leniency, layout);
    else if (rule == BH_ACCEPTED && layout->ethertype == ETHER_IP6)
        rule = parse_ip6(bytes, leniency, layout);
    layout->payload = layout->transport;
    if (rule != BH_ACCEPTED || layout->ip_version == 0)
        return rule;
    if (layout->is_fragment && reassembles_too_large(layout))
        return BH_FRAG_BOUNDS;
    if (layout->fragment_offset != 0)
        return BH_ACCEPTED;
    if (layout->protocol == PROTO_TCP)
        return parse_tcp(bytes, layout);
    if (layout->protocol == PROTO_UDP)
        return parse_udp(bytes, leniency, layout);
    return BH_ACCEPTED;
}
