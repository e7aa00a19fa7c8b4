/* Builds what the gate sends to the guest, in the uplink's one output buffer. */
#pragma once

#include "base/bytes.h"
#include "gate/uplink/sockets.h"

extern const uint8_t gateway_mac[MAC_SIZE];

/* The transport header has a fixed place, and the record begins as far before it as it must. */
enum {
    REPLY_NETWORK = BH_HEADER_SIZE + ETHERNET_SIZE,
    REPLY_TRANSPORT = REPLY_NETWORK + IP6_SIZE,
    TRANSPORT4_MAX = IP_LENGTH_MAX - IP4_SIZE,
};

struct reply {
    struct ip_address source, destination;
    uint8_t protocol;
    uint32_t length;       /* from the transport header on */
    uint32_t segment_size; /* for TCP with more payload than one segment holds; else 0 */
    const uint8_t *mac;    /* NULL for the guest's */
    uint32_t lent;         /* how much of the end is in the guest's buffers already */
};

/* The sum of the pseudo-header; 0 for ICMP, which has none. */
uint16_t sum_addresses(struct ip_address source, struct ip_address destination, uint8_t protocol,
                       uint32_t length);
void put_ip4_header(struct writer *out, const struct reply *reply, uint16_t id, uint32_t fragment);
void put_ip6_header(struct writer *out, const struct reply *reply);
/* Of an unfragmented packet, in the family of its addresses. */
void put_ip_header(struct writer *out, const struct reply *reply);

static inline struct writer reply_transport(struct sockets *sockets)
{
    return writer_of(sockets->out + REPLY_TRANSPORT, IP_LENGTH_MAX);
}

/* Where a datagram's payload goes, for reply_datagram(). */
static inline struct writer reply_udp_payload(struct sockets *sockets)
{
    return writer_of(sockets->out + REPLY_TRANSPORT + UDP_SIZE, IP_LENGTH_MAX - UDP_SIZE);
}

/* Sends the `length` bytes at REPLY_NETWORK. */
void reply_ethernet(struct sockets *sockets, const uint8_t *mac, uint16_t type, size_t length);
/* Sends what reply_transport() holds, with a zero checksum field, in fragments if need be. */
void reply_ip(struct sockets *sockets, const struct reply *reply);
/* `reply.length` is the payload's here. */
void reply_datagram(struct sockets *sockets, struct reply reply, uint16_t from_port,
                    uint16_t to_port);
