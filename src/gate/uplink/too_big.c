#include "gate/uplink/too_big.h"

#include "frame/checksum.h"
#include "gate/uplink/reply.h"

enum {
    ICMP_SIZE = 8,
    QUOTED_MAX = 500, /* the whole stays within the 576 bytes that every host takes */
    FRAGMENTATION_NEEDED = 3 << 8 | 4,
    PACKET_TOO_BIG = 2 << 8,
    ECHO_REQUEST = 8,
    ICMP6_FIRST_INFORMATIONAL = 128,
};

/* RFC 1122, 3.2.2 and RFC 4443, 2.4. */
static bool is_due(const struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    const uint8_t *ip = frame->bytes + layout->network;
    uint8_t type = layout->transport < layout->length ? frame->bytes[layout->transport] : 0;
    if (frame->bytes[0] & 1 || layout->fragment_offset != 0)
        return false;
    if (layout->ip_version == 6)
        return layout->protocol != PROTO_ICMP6 || type >= ICMP6_FIRST_INFORMATIONAL;
    return layout->ip_version == 4 && load_be16(ip + IP4_FRAGMENT) & IP4_DONT_FRAGMENT &&
           (layout->protocol != PROTO_ICMP || type == ECHO_REQUEST);
}

size_t too_big_reply(const struct bh_frame *frame, uint32_t mtu, uint8_t out[BH_RECORD_MAX])
{
    const struct bh_layout *layout = &frame->layout;
    const uint8_t *ip = frame->bytes + layout->network;
    uint32_t quoted = MIN(layout->length - layout->network, QUOTED_MAX),
             length = ICMP_SIZE + quoted;
    bool six = layout->ip_version == 6;
    if (!is_due(frame))
        return 0;
    struct writer reply = writer_of(out, BH_RECORD_MAX);
    put_zeros(&reply, BH_HEADER_SIZE);
    put_bytes(&reply, frame->bytes + MAC_SIZE, MAC_SIZE);
    put_bytes(&reply, frame->bytes, MAC_SIZE);
    put_bytes(&reply, frame->bytes + 2 * MAC_SIZE, layout->network - 2 * MAC_SIZE);
    if (six)
        put_ip6_header(&reply, &(struct reply){ip6_address(ip + IP6_DESTINATION),
                                               ip6_address(ip + IP6_SOURCE), PROTO_ICMP6,
                                               .length = length});
    else
        put_ip_header(&reply, &(struct reply){ip4_address(load_be32(ip + IP4_DESTINATION)),
                                              ip4_address(load_be32(ip + IP4_SOURCE)), PROTO_ICMP,
                                              .length = length});
    uint8_t *icmp = out + reply.used;
    put_be16(&reply, six ? PACKET_TOO_BIG : FRAGMENTATION_NEEDED);
    put_be16(&reply, six ? sum_pseudo_header(ip, 6, PROTO_ICMP6, length) : 0);
    put_be32(&reply, mtu);
    put_bytes(&reply, ip, quoted);
    checksum_finish(icmp, length, 0, 2, true);
    return reply.used;
}
