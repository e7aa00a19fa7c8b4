#include "gate/uplink/dhcp.h"

#include "gate/uplink/reply.h"

enum {
    SERVER_PORT = 67,
    CLIENT_PORT = 68,
    BOOT_REQUEST = 1,
    BOOT_REPLY = 2,
    HARDWARE_ETHERNET = 1,
    WANTS_BROADCAST = 0x8000,
    HARDWARE_FIELD_SIZE = 16,
    NAME_FIELDS_SIZE = 192,
    MAGIC_COOKIE = 0x63825363,
    MESSAGE_MIN = 300, /* BOOTP's size, which some clients insist on */
    LEASE_SECONDS = 7 * 24 * 3600,

    OPTION_PAD = 0,
    OPTION_NETMASK = 1,
    OPTION_ROUTER = 3,
    OPTION_DNS = 6,
    OPTION_MTU = 26,
    OPTION_REQUESTED = 50,
    OPTION_LEASE = 51,
    OPTION_TYPE = 53,
    OPTION_SERVER = 54,
    OPTION_END = 255,
};

enum message_type {
    DISCOVER = 1,
    OFFER = 2,
    REQUEST = 3,
    ACK = 5,
    NAK = 6,
    INFORM = 8
};

struct request {
    uint32_t transaction;
    uint16_t flags;
    uint32_t current, requested;
    uint8_t mac[MAC_SIZE];
    uint8_t type;
};

bool dhcp_is_request(const struct packet *datagram)
{
    return load_be16(datagram->bytes + 2) == SERVER_PORT &&
           (ip_equal(datagram->destination, ip4_address(UINT32_MAX)) ||
            ip_equal(datagram->destination, ip4_address(GATEWAY_ADDRESS)));
}

static bool parse_request(struct reader *in, struct request *request)
{
    bool from_ethernet_client =
        take_be32(in) >> 8 == (BOOT_REQUEST << 16 | HARDWARE_ETHERNET << 8 | MAC_SIZE);
    request->transaction = take_be32(in);
    take(in, 2);
    request->flags = take_be16(in);
    request->current = take_be32(in);
    take(in, 12);
    take_copy(in, request->mac, MAC_SIZE);
    take(in, HARDWARE_FIELD_SIZE - MAC_SIZE + NAME_FIELDS_SIZE);
    if (!from_ethernet_client || take_be32(in) != MAGIC_COOKIE)
        return false;
    for (uint8_t option; in->left > 0 && (option = take_u8(in)) != OPTION_END;) {
        size_t length = option == OPTION_PAD ? 0 : take_u8(in);
        const uint8_t *value = take(in, length);
        if (value && option == OPTION_TYPE && length == 1)
            request->type = value[0];
        if (value && option == OPTION_REQUESTED && length == 4)
            request->requested = load_be32(value);
    }
    return !in->failed;
}

static void put_option(struct writer *out, uint8_t option, uint32_t value, size_t width)
{
    put_u8(out, option);
    put_u8(out, width);
    put_big_endian(out, value, width);
}

static void put_answer(struct writer *out, const struct request *request, enum message_type type,
                       uint32_t mtu)
{
    bool leases = type != NAK && request->type != INFORM;
    put_bytes(out, (uint8_t[]){BOOT_REPLY, HARDWARE_ETHERNET, MAC_SIZE, 0}, 4);
    put_be32(out, request->transaction);
    put_be16(out, 0);
    put_be16(out, request->flags);
    put_be32(out, type == ACK ? request->current : 0);
    put_be32(out, leases ? GUEST_ADDRESS : 0);
    put_zeros(out, 8);
    put_bytes(out, request->mac, MAC_SIZE);
    put_zeros(out, HARDWARE_FIELD_SIZE - MAC_SIZE + NAME_FIELDS_SIZE);
    put_be32(out, MAGIC_COOKIE);
    put_option(out, OPTION_TYPE, type, 1);
    put_option(out, OPTION_SERVER, GATEWAY_ADDRESS, 4);
    if (leases)
        put_option(out, OPTION_LEASE, LEASE_SECONDS, 4);
    if (type != NAK) {
        put_option(out, OPTION_NETMASK, GUEST_NETMASK, 4);
        put_option(out, OPTION_ROUTER, GATEWAY_ADDRESS, 4);
        put_option(out, OPTION_DNS, GATEWAY_ADDRESS, 4);
        put_option(out, OPTION_MTU, mtu, 2);
    }
    put_u8(out, OPTION_END);
    put_zeros(out, MESSAGE_MIN - out->used);
}

void dhcp_take(struct sockets *sockets, const struct packet *datagram)
{
    static const uint8_t everyone[MAC_SIZE] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    struct reader in = reader_of(datagram->bytes + UDP_SIZE, datagram->length - UDP_SIZE);
    struct request request = {0};
    if (!parse_request(&in, &request)) {
        gate_count(sockets->gate, BAD_DHCP);
        return;
    }
    if (request.type != DISCOVER && request.type != REQUEST && request.type != INFORM)
        return;
    uint32_t wanted = request.requested ? request.requested : request.current;
    enum message_type type = request.type == DISCOVER                            ? OFFER
                             : request.type == INFORM || wanted == GUEST_ADDRESS ? ACK
                                                                                 : NAK;
    bool broadcast = type == NAK || (!request.current && request.flags & WANTS_BROADCAST);
    struct writer out = reply_udp_payload(sockets);
    put_answer(&out, &request, type, sockets->gate->config.mtu);
    reply_datagram(
        sockets,
        (struct reply){.source = ip4_address(GATEWAY_ADDRESS),
                       .destination = ip4_address(broadcast ? UINT32_MAX : GUEST_ADDRESS),
                       .length = (uint32_t)out.used,
                       .mac = broadcast ? everyone : request.mac},
        SERVER_PORT, CLIENT_PORT);
}
