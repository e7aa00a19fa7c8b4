#include "gate/uplink/arp.h"

#include "gate/uplink/reply.h"

enum {
    ARP_REQUEST = 1,
    ARP_REPLY = 2,
    ARP_SIZE = 28
};

static const uint8_t ip4_over_ethernet[] = {0, 1, 8, 0, MAC_SIZE, 4};

void arp_take(struct sockets *sockets, const struct bh_frame *frame)
{
    struct reader in = reader_of(frame->bytes + frame->layout.network,
                                 frame->layout.length - frame->layout.network);
    const uint8_t *kind = take(&in, sizeof ip4_over_ethernet);
    uint16_t operation = take_be16(&in);
    const uint8_t *sender_mac = take(&in, MAC_SIZE);
    uint32_t sender = take_be32(&in);
    take(&in, MAC_SIZE);
    uint32_t target = take_be32(&in);
    if (in.failed || memcmp(kind, ip4_over_ethernet, sizeof ip4_over_ethernet) != 0 ||
        operation != ARP_REQUEST || target != GATEWAY_ADDRESS)
        return;
    struct writer out = writer_of(sockets->out + REPLY_NETWORK, ARP_SIZE);
    put_bytes(&out, ip4_over_ethernet, sizeof ip4_over_ethernet);
    put_be16(&out, ARP_REPLY);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_be32(&out, GATEWAY_ADDRESS);
    put_bytes(&out, sender_mac, MAC_SIZE);
    put_be32(&out, sender);
    reply_ethernet(sockets, sender_mac, ETHER_ARP, out.used);
}
