#include "gate/uplink/reply.h"

#include "frame/checksum.h"

enum {
    FRAME_MIN = 60,
    HOP_LIMIT = 64,
    ICMP_CHECKSUM = 2
};

/* Locally administered; "BKHD" in the middle. */
const uint8_t gateway_mac[MAC_SIZE] = {0x02, 0x42, 0x4b, 0x48, 0x44, 0x01};

/* The ffff of a mapped address adds nothing to a ones' complement sum, so one form serves both. */
uint16_t sum_addresses(struct ip_address source, struct ip_address destination, uint8_t protocol,
                       uint32_t length)
{
    if (protocol == PROTO_ICMP)
        return 0;
    return sum_fold((uint32_t)sum_scalar(source.bytes, sizeof source.bytes) +
                    sum_scalar(destination.bytes, sizeof destination.bytes) + protocol + length);
}

void put_ip4_header(struct writer *out, const struct reply *reply, uint16_t id, uint32_t fragment)
{
    uint8_t *ip = out->start + out->used;
    put_be16(out, 0x4500);
    put_be16(out, IP4_SIZE + reply->length);
    put_be16(out, id);
    put_be16(out, fragment);
    put_u8(out, HOP_LIMIT);
    put_u8(out, reply->protocol);
    put_be16(out, 0);
    put_be32(out, ip4_of(reply->source));
    put_be32(out, ip4_of(reply->destination));
    checksum_ip4_header(ip, IP4_SIZE);
}

void put_ip6_header(struct writer *out, const struct reply *reply)
{
    put_be32(out, 0x60000000);
    put_be16(out, reply->length);
    put_u8(out, reply->protocol);
    put_u8(out, reply->protocol == PROTO_ICMP6 ? HOP_LIMIT_ON_LINK : HOP_LIMIT);
    put_bytes(out, reply->source.bytes, sizeof reply->source.bytes);
    put_bytes(out, reply->destination.bytes, sizeof reply->destination.bytes);
}

void put_ip_header(struct writer *out, const struct reply *reply)
{
    if (is_ip4(reply->source))
        put_ip4_header(out, reply, 0, 0);
    else
        put_ip6_header(out, reply);
}

/* Writes the link header behind the record's offload header, pads, and sends. */
static void send_record(struct sockets *sockets, uint8_t *record, const uint8_t *mac, uint16_t type,
                        size_t length, size_t lent)
{
    struct writer out = writer_of(record + BH_HEADER_SIZE, BH_FRAME_MAX);
    put_bytes(&out, mac ? mac : sockets->guest_mac, MAC_SIZE);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_be16(&out, type);
    put_space(&out, length);
    if (out.used < FRAME_MIN)
        put_zeros(&out, FRAME_MIN - out.used);
    if (lent)
        gate_send_lent(sockets->gate, record, BH_HEADER_SIZE + out.used - lent, lent);
    else
        gate_send(sockets->gate, record, BH_HEADER_SIZE + out.used);
}

void reply_ethernet(struct sockets *sockets, const uint8_t *mac, uint16_t type, size_t length)
{
    memset(sockets->out, 0, BH_HEADER_SIZE);
    send_record(sockets, sockets->out, mac, type, length, 0);
}

static void put_fragment_headers(struct writer *out, struct reply piece, uint32_t id,
                                 uint32_t offset, bool more)
{
    if (is_ip4(piece.source)) {
        put_ip4_header(out, &piece, (uint16_t)id, offset / 8 | (more ? IP4_MORE_FRAGMENTS : 0));
        return;
    }
    uint8_t protocol = piece.protocol;
    piece.protocol = PROTO_FRAGMENT;
    piece.length += IP6_FRAGMENT_SIZE;
    put_ip6_header(out, &piece);
    put_u8(out, protocol);
    put_u8(out, 0);
    put_be16(out, offset | more);
    put_be32(out, id);
}

static void send_fragments(struct sockets *sockets, const struct reply *whole)
{
    bool four = is_ip4(whole->source);
    uint32_t headers = four ? IP4_SIZE : IP6_SIZE + IP6_FRAGMENT_SIZE;
    uint32_t room = (sockets->gate->config.mtu - headers) / 8 * 8;
    for (uint32_t offset = 0; offset < whole->length; offset += room) {
        struct writer out = writer_of(sockets->scratch + REPLY_NETWORK, MTU_MAX);
        struct reply piece = *whole;
        piece.length = MIN(room, whole->length - offset);
        memset(sockets->scratch, 0, BH_HEADER_SIZE);
        put_fragment_headers(&out, piece, sockets->next_ip_id, offset,
                             offset + piece.length < whole->length);
        put_bytes(&out, sockets->out + REPLY_TRANSPORT + offset, piece.length);
        send_record(sockets, sockets->scratch, whole->mac, four ? ETHER_IP4 : ETHER_IP6, out.used,
                    0);
    }
}

/* A seed in place of a checksum spares the guest its own pass over a large frame. */
static bool leaves_checksum(const struct sockets *sockets, const struct reply *reply)
{
    return reply->segment_size || reply->lent ||
           (reply->protocol == PROTO_TCP && reply->length > MTU_DEFAULT &&
            sockets->gate->link->features & FEATURE(FEATURE_GUEST_CSUM));
}

static void ask_guest_to_finish(uint8_t *header, const struct reply *reply)
{
    const uint32_t transport = ETHERNET_SIZE + ip_header_size(reply->source);
    header[VNET_FLAGS] = VNET_NEEDS_CSUM;
    store_le16(header + VNET_CSUM_START, transport);
    store_le16(header + VNET_CSUM_OFFSET, TCP_CHECKSUM);
    if (!reply->segment_size)
        return;
    header[VNET_GSO_TYPE] = is_ip4(reply->source) ? GSO_TCP4 : GSO_TCP6;
    store_le16(header + VNET_HDR_LEN, transport + TCP_SIZE);
    store_le16(header + VNET_GSO_SIZE, reply->segment_size);
}

static void send_whole(struct sockets *sockets, const struct reply *reply)
{
    bool four = is_ip4(reply->source);
    uint8_t *record = sockets->out + IP6_SIZE - ip_header_size(reply->source);
    struct writer ip = writer_of(record + REPLY_NETWORK, IP6_SIZE);
    memset(record, 0, BH_HEADER_SIZE);
    if (leaves_checksum(sockets, reply))
        ask_guest_to_finish(record, reply);
    if (four)
        put_ip4_header(&ip, reply, (uint16_t)sockets->next_ip_id,
                       reply->protocol == PROTO_TCP ? IP4_DONT_FRAGMENT : 0);
    else
        put_ip6_header(&ip, reply);
    send_record(sockets, record, reply->mac, four ? ETHER_IP4 : ETHER_IP6, ip.used + reply->length,
                reply->lent);
}

void reply_ip(struct sockets *sockets, const struct reply *reply)
{
    uint8_t *transport = sockets->out + REPLY_TRANSPORT;
    bool is_tcp = reply->protocol == PROTO_TCP, is_udp = reply->protocol == PROTO_UDP;
    uint32_t field = is_tcp ? TCP_CHECKSUM : is_udp ? UDP_CHECKSUM : ICMP_CHECKSUM;
    store_be16(transport + field,
               sum_addresses(reply->source, reply->destination, reply->protocol, reply->length));
    if (!leaves_checksum(sockets, reply))
        checksum_finish(transport, reply->length, 0, field, !is_udp);
    if (is_tcp || ip_header_size(reply->source) + reply->length <= sockets->gate->config.mtu)
        send_whole(sockets, reply);
    else
        send_fragments(sockets, reply);
    sockets->next_ip_id++;
}

void reply_datagram(struct sockets *sockets, struct reply reply, uint16_t from_port,
                    uint16_t to_port)
{
    struct writer out = reply_transport(sockets);
    reply.protocol = PROTO_UDP;
    reply.length += UDP_SIZE;
    put_be16(&out, from_port);
    put_be16(&out, to_port);
    put_be16(&out, reply.length);
    put_be16(&out, 0);
    reply_ip(sockets, &reply);
}
