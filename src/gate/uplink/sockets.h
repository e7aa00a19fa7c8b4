/* The uplink that ends the guest's TCP and UDP, and carries only their payload on host sockets. */
#pragma once

#include "frame/headers.h"
#include "gate/gate.h"
#include "gate/uplink/dns.h"
#include "gate/uplink/flow.h"
#include "gate/uplink/reassembly.h"

enum {
    SOCKET_PARTS_MAX = 512
};

/* Consecutive payloads of one flow, in kept frames, that go to its socket in one call. */
struct batch {
    struct flow *flow;
    uint32_t length;
    int count;
    struct iovec parts[SOCKET_PARTS_MAX];
};

struct sockets {
    struct uplink uplink;
    struct gate *gate;
    uint8_t guest_mac[MAC_SIZE];
    uint32_t next_ip_id;
    struct timer advertisement;
    struct flows flows;
    struct batch batch;
    struct iovec read_parts[SOCKET_PARTS_MAX];
    struct lookups lookups;
    struct hellos hellos;
    struct reassembly reassembly;
    struct record_queue early_datagrams; /* tagged with the flow that still awaits its socket */
    uint8_t out[BH_RECORD_MAX];          /* the record being built for the guest */
    uint8_t scratch[BH_RECORD_MAX];
};

/* A whole packet's addresses and contents, from the private copy. */
struct packet {
    struct ip_address source, destination;
    const uint8_t *bytes; /* from the transport header on */
    uint32_t length;
    uint32_t segment_size; /* if not 0, the UDP payload is datagrams of this size */
    bool is_from_link;     /* IPv6, in one piece, and through no router */
};

enum {
    HOP_LIMIT_ON_LINK = 255,
    IP6_MTU_MIN = 1280
};

/* On a smaller link IPv6 cannot work, so it is not offered. */
static inline bool carries_ip6(const struct sockets *sockets)
{
    return sockets->gate->config.mtu >= IP6_MTU_MIN;
}

struct uplink *sockets_new(struct gate *gate);
