#include "gate/uplink/neighbours.h"

#include "gate/uplink/reply.h"

enum {
    LISTENER_QUERY = 130,
    ROUTER_SOLICITATION = 133,
    ROUTER_ADVERTISEMENT = 134,
    NEIGHBOUR_SOLICITATION = 135,
    NEIGHBOUR_ADVERTISEMENT = 136,
    REDIRECT = 137,
    LISTENER_REPORT = 143,

    IS_ROUTER = 0x80,
    WAS_SOLICITED = 0x40,
    OVERRIDES = 0x20,

    OPTION_SOURCE_MAC = 1,
    OPTION_TARGET_MAC = 2,
    OPTION_PREFIX = 3,
    OPTION_MTU = 5,
    OPTION_NAME_SERVER = 25, /* RFC 8106 */
    PREFIX_AUTONOMOUS = 0x40,

    ROUTER_LIFETIME_SECONDS = 9000,
    ADVERTISE_EVERY_MS = 600 * 1000,
};

#define FOR_EVER UINT32_MAX

static const struct ip_address all_nodes = {{0xff, 0x02, [15] = 1}};
static const uint8_t all_nodes_mac[MAC_SIZE] = {0x33, 0x33, 0, 0, 0, 1};

static void put_option(struct writer *out, uint8_t option, size_t size)
{
    put_u8(out, option);
    put_u8(out, size / 8);
}

static void put_own_mac(struct writer *out, uint8_t option)
{
    put_option(out, option, 8);
    put_bytes(out, gateway_mac, MAC_SIZE);
}

static void send_message(struct sockets *sockets, const struct writer *message,
                         struct ip_address destination, const uint8_t *mac)
{
    reply_ip(sockets, &(struct reply){.source = gateway_on_link,
                                      .destination = destination,
                                      .protocol = PROTO_ICMP6,
                                      .length = (uint32_t)message->used,
                                      .mac = mac});
}

static void advertise_router(struct sockets *sockets)
{
    struct writer out = reply_transport(sockets);
    put_u8(&out, ROUTER_ADVERTISEMENT);
    put_zeros(&out, 5);
    put_be16(&out, ROUTER_LIFETIME_SECONDS);
    put_zeros(&out, 8);
    put_own_mac(&out, OPTION_SOURCE_MAC);

    put_option(&out, OPTION_MTU, 8);
    put_zeros(&out, 2);
    put_be32(&out, sockets->gate->config.mtu);

    /* Not on-link, so that the guest looks for no neighbours: it has none. */
    put_option(&out, OPTION_PREFIX, 32);
    put_u8(&out, GUEST_PREFIX6_BITS);
    put_u8(&out, PREFIX_AUTONOMOUS);
    put_be32(&out, FOR_EVER);
    put_be32(&out, FOR_EVER);
    put_zeros(&out, 4);
    put_bytes(&out, (uint8_t[16]){GUEST_PREFIX6}, 16);

    put_option(&out, OPTION_NAME_SERVER, 24);
    put_zeros(&out, 2);
    put_be32(&out, FOR_EVER);
    put_bytes(&out, gateway6.bytes, sizeof gateway6.bytes);
    send_message(sockets, &out, all_nodes, all_nodes_mac);
}

static void advertise_neighbour(struct sockets *sockets, const struct packet *solicitation,
                                struct ip_address target)
{
    /* With no source, the guest is checking whether it may take our address. */
    bool anonymous = ip_equal(solicitation->source, (struct ip_address){0});
    struct writer out = reply_transport(sockets);
    put_u8(&out, NEIGHBOUR_ADVERTISEMENT);
    put_zeros(&out, 3);
    put_u8(&out, IS_ROUTER | OVERRIDES | (anonymous ? 0 : WAS_SOLICITED));
    put_zeros(&out, 3);
    put_bytes(&out, target.bytes, sizeof target.bytes);
    put_own_mac(&out, OPTION_TARGET_MAC);
    send_message(sockets, &out, anonymous ? all_nodes : solicitation->source,
                 anonymous ? all_nodes_mac : NULL);
}

bool neighbours_concerned(const struct packet *message)
{
    uint8_t type = message->length > 0 ? message->bytes[0] : 0;
    return (type >= LISTENER_QUERY && type <= REDIRECT) || type == LISTENER_REPORT;
}

/* Options are not read: the frame has already told the guest's MAC address. */
void neighbours_take(struct sockets *sockets, const struct packet *message)
{
    struct reader in = reader_of(message->bytes, message->length);
    struct ip_address target;
    uint8_t type = take_u8(&in), code = take_u8(&in);
    take(&in, 6);
    if (in.failed || code != 0 || !message->is_from_link)
        return;
    take_copy(&in, target.bytes, sizeof target.bytes);
    if (type == ROUTER_SOLICITATION)
        advertise_router(sockets);
    else if (type == NEIGHBOUR_SOLICITATION && is_gateway(target) && !is_ip4(target))
        advertise_neighbour(sockets, message, target);
}

static void advertisement_due(struct timer *timer)
{
    struct sockets *sockets = CONTAINER_OF(timer, struct sockets, advertisement);
    if (carries_ip6(sockets) && sockets->gate->link_attached && !gate_congested(sockets->gate))
        advertise_router(sockets);
    neighbours_advertise_regularly(sockets);
}

void neighbours_advertise_regularly(struct sockets *sockets)
{
    sockets->advertisement.fire = advertisement_due;
    timer_start(&sockets->gate->loop, &sockets->advertisement, ADVERTISE_EVERY_MS);
}
