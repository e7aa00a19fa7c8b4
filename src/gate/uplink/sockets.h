/* The uplink that ends the guest's TCP and UDP, and carries only their payload on host sockets. */
#pragma once

#include "frame/headers.h"
#include "gate/gate.h"
#include "gate/uplink/dns.h"
#include "gate/uplink/flow.h"
#include "gate/uplink/reassembly.h"

struct sockets {
    struct uplink uplink;
    struct gate *gate;
    uint8_t guest_mac[MAC_SIZE];
    uint16_t next_ip_id;
    struct flows flows;
    struct lookups lookups;
    struct hellos hellos;
    struct reassembly reassembly;
    struct record_queue early_datagrams; /* tagged with the flow that still awaits its socket */
    uint8_t out[BH_RECORD_MAX];          /* the record being built for the guest */
    uint8_t scratch[BH_RECORD_MAX];
};

/* A whole IPv4 packet's addresses and contents, from the private copy. */
struct packet {
    uint32_t source, destination;
    const uint8_t *bytes; /* from the transport header on */
    uint32_t length;
};

struct uplink *sockets_new(struct gate *gate);
