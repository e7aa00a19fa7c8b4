#include "gate/uplink/reply.h"

#include "frame/checksum.h"

enum {
    FRAME_MIN = 60,
    HOP_LIMIT = 64,
    ICMP_CHECKSUM = 2
};

/* Locally administered; "BKHD" in the middle. */
const uint8_t gateway_mac[MAC_SIZE] = {0x02, 0x42, 0x4b, 0x48, 0x44, 0x01};

uint16_t sum_addresses(uint32_t source, uint32_t destination, uint8_t protocol, uint32_t length)
{
    return sum_fold((uint32_t)sum_fold(source) + sum_fold(destination) + protocol + length);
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
    put_be32(out, reply->source);
    put_be32(out, reply->destination);
    checksum_ip4_header(ip, IP4_SIZE);
}

/* Writes the link header behind the record's offload header, pads, and sends. */
static void send_record(struct sockets *sockets, uint8_t *record, const uint8_t *mac, uint16_t type,
                        size_t length)
{
    struct writer out = writer_of(record + BH_HEADER_SIZE, BH_FRAME_MAX);
    put_bytes(&out, mac ? mac : sockets->guest_mac, MAC_SIZE);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_be16(&out, type);
    put_space(&out, length);
    if (out.used < FRAME_MIN)
        put_zeros(&out, FRAME_MIN - out.used);
    gate_send(sockets->gate, record, BH_HEADER_SIZE + out.used);
}

void reply_ethernet(struct sockets *sockets, const uint8_t *mac, uint16_t type, size_t length)
{
    memset(sockets->out, 0, BH_HEADER_SIZE);
    send_record(sockets, sockets->out, mac, type, length);
}

static void send_packet(struct sockets *sockets, uint8_t *record, const struct reply *reply,
                        uint32_t fragment)
{
    struct writer ip = writer_of(record + REPLY_NETWORK, IP4_SIZE);
    put_ip4_header(&ip, reply, sockets->next_ip_id, fragment);
    send_record(sockets, record, reply->mac, ETHER_IP4, IP4_SIZE + reply->length);
}

static void send_fragments(struct sockets *sockets, const struct reply *whole)
{
    uint32_t room = (sockets->gate->config.mtu - IP4_SIZE) / 8 * 8;
    for (uint32_t offset = 0; offset < whole->length; offset += room) {
        struct reply piece = *whole;
        piece.length = MIN(room, whole->length - offset);
        bool more = offset + piece.length < whole->length;
        memset(sockets->scratch, 0, BH_HEADER_SIZE);
        memcpy(sockets->scratch + REPLY_TRANSPORT, sockets->out + REPLY_TRANSPORT + offset,
               piece.length);
        send_packet(sockets, sockets->scratch, &piece,
                    offset / 8 | (more ? IP4_MORE_FRAGMENTS : 0));
    }
}

static void ask_guest_to_segment(uint8_t *header, uint32_t segment_size)
{
    const uint32_t transport = ETHERNET_SIZE + IP4_SIZE;
    header[VNET_FLAGS] = VNET_NEEDS_CSUM;
    header[VNET_GSO_TYPE] = GSO_TCP4;
    store_le16(header + VNET_HDR_LEN, transport + TCP_SIZE);
    store_le16(header + VNET_GSO_SIZE, segment_size);
    store_le16(header + VNET_CSUM_START, transport);
    store_le16(header + VNET_CSUM_OFFSET, TCP_CHECKSUM);
}

void reply_ip4(struct sockets *sockets, const struct reply *reply)
{
    uint8_t *transport = sockets->out + REPLY_TRANSPORT;
    bool is_tcp = reply->protocol == PROTO_TCP, is_udp = reply->protocol == PROTO_UDP;
    uint32_t field = is_tcp ? TCP_CHECKSUM : is_udp ? UDP_CHECKSUM : ICMP_CHECKSUM;
    if (is_tcp || is_udp)
        store_be16(transport + field, sum_addresses(reply->source, reply->destination,
                                                    reply->protocol, reply->length));
    memset(sockets->out, 0, BH_HEADER_SIZE);
    if (reply->segment_size)
        ask_guest_to_segment(sockets->out, reply->segment_size);
    else
        checksum_finish(transport, reply->length, 0, field, !is_udp);
    if (is_tcp || IP4_SIZE + reply->length <= sockets->gate->config.mtu)
        send_packet(sockets, sockets->out, reply, is_tcp ? IP4_DONT_FRAGMENT : 0);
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
    reply_ip4(sockets, &reply);
}
