#include "gate/uplink/icmp.h"

#include "gate/uplink/reply.h"

enum {
    ICMP_SIZE = 8,
    ECHO_REPLY = 0,
    UNREACHABLE = 3,
    ECHO_REQUEST = 8,
    CODE_PORT = 3,
    CODE_PROHIBITED = 13,
    QUOTED_SIZE = 8,
};

static void send_icmp(struct sockets *sockets, uint32_t source, const struct writer *message)
{
    reply_ip4(sockets, &(struct reply){.source = source,
                                       .destination = GUEST_ADDRESS,
                                       .protocol = PROTO_ICMP,
                                       .length = (uint32_t)message->used});
}

/* The guest finds its socket by the quoted addresses and first bytes alone. */
static void send_unreachable(struct sockets *sockets, uint8_t code, uint8_t protocol,
                             uint32_t destination, const uint8_t quoted[QUOTED_SIZE])
{
    const struct reply original = {GUEST_ADDRESS, destination, protocol, QUOTED_SIZE, 0, NULL};
    struct writer out = reply_transport(sockets);
    put_u8(&out, UNREACHABLE);
    put_u8(&out, code);
    put_zeros(&out, ICMP_SIZE - 2);
    put_ip4_header(&out, &original, 0, 0);
    put_bytes(&out, quoted, QUOTED_SIZE);
    send_icmp(sockets, GATEWAY_ADDRESS, &out);
}

void icmp_refuse_datagrams(struct sockets *sockets, const struct flow_key *key)
{
    uint8_t header[QUOTED_SIZE] = {0};
    store_be16(header, key->guest_port);
    store_be16(header + 2, key->port);
    store_be16(header + UDP_LENGTH, UDP_SIZE);
    send_unreachable(sockets, CODE_PORT, PROTO_UDP, key->address, header);
}

void icmp_take(struct sockets *sockets, const struct packet *packet)
{
    if (packet->length < ICMP_SIZE || packet->bytes[0] != ECHO_REQUEST)
        return;
    if (packet->destination != GATEWAY_ADDRESS) {
        gate_count(sockets->gate, POLICY_PROTOCOL);
        send_unreachable(sockets, CODE_PROHIBITED, PROTO_ICMP, packet->destination, packet->bytes);
        return;
    }
    struct writer out = reply_transport(sockets);
    put_u8(&out, ECHO_REPLY);
    put_zeros(&out, 3);
    put_bytes(&out, packet->bytes + 4, packet->length - 4);
    send_icmp(sockets, GATEWAY_ADDRESS, &out);
}
