#include "gate/uplink/icmp.h"

#include "gate/uplink/reply.h"

enum {
    ICMP_SIZE = 8,
    QUOTED_SIZE = 8,
};

struct dialect {
    uint8_t protocol;
    uint8_t echo_request, echo_reply, unreachable;
    uint8_t code_port, code_prohibited;
};

static const struct dialect *dialect_for(struct ip_address address)
{
    static const struct dialect four = {PROTO_ICMP, 8, 0, 3, 3, 13};
    static const struct dialect six = {PROTO_ICMP6, 128, 129, 1, 4, 1};
    return is_ip4(address) ? &four : &six;
}

static void send_icmp(struct sockets *sockets, struct ip_address source, struct ip_address guest,
                      const struct writer *message)
{
    reply_ip(sockets, &(struct reply){.source = source,
                                      .destination = guest,
                                      .protocol = dialect_for(guest)->protocol,
                                      .length = (uint32_t)message->used});
}

/* The guest finds its socket by the quoted addresses and first bytes alone. */
static void send_unreachable(struct sockets *sockets, uint8_t code, struct reply original,
                             const uint8_t quoted[QUOTED_SIZE])
{
    struct writer out = reply_transport(sockets);
    original.length = QUOTED_SIZE;
    put_u8(&out, dialect_for(original.source)->unreachable);
    put_u8(&out, code);
    put_zeros(&out, ICMP_SIZE - 2);
    put_ip_header(&out, &original);
    put_bytes(&out, quoted, QUOTED_SIZE);
    send_icmp(sockets, is_ip4(original.source) ? ip4_address(GATEWAY_ADDRESS) : gateway6,
              original.source, &out);
}

void icmp_refuse_datagrams(struct sockets *sockets, const struct flow_key *key)
{
    const struct reply original = {key->guest_address, key->address, .protocol = PROTO_UDP};
    uint8_t header[QUOTED_SIZE] = {0};
    store_be16(header, key->guest_port);
    store_be16(header + 2, key->port);
    store_be16(header + UDP_LENGTH, UDP_SIZE);
    send_unreachable(sockets, dialect_for(key->address)->code_port, original, header);
}

void icmp_take(struct sockets *sockets, const struct packet *packet)
{
    const struct dialect *dialect = dialect_for(packet->source);
    if (packet->length < ICMP_SIZE || packet->bytes[0] != dialect->echo_request)
        return;
    if (!is_gateway(packet->destination)) {
        const struct reply original = {packet->source, packet->destination,
                                       .protocol = dialect->protocol};
        gate_count(sockets->gate, POLICY_PROTOCOL);
        send_unreachable(sockets, dialect->code_prohibited, original, packet->bytes);
        return;
    }
    struct writer out = reply_transport(sockets);
    put_u8(&out, dialect->echo_reply);
    put_zeros(&out, 3);
    put_bytes(&out, packet->bytes + 4, packet->length - 4);
    send_icmp(sockets, packet->destination, packet->source, &out);
}
