/* What the gate and the supervisor say to each other, one message a packet. */
#pragma once

#include <sys/types.h>

#include "wire/counters.h"
#include "wire/names.h"
#include "wire/packet.h"

enum {
    GATE_CONTROL_FD = 3,
    GATE_MESSAGE_MAX = 1024,
    FLOWS_MAX = 16384,
    LOOKUPS_MAX = 1024,
    RECORD_QUERIES_MAX = 64, /* that wait for a name server */
    MTU_DEFAULT = 1500,
    MTU_SANDBOX = 1500, /* the default of `run`, whose guest needs no DHCP to learn it */
    MTU_MIN = 576,
    MTU_MAX = 65535,
    VLAN_TAGS_MAX = 2,
    TAP_HEADER_MAX = 32,
    SAMPLES_MAX = 256, /* of dropped frames, from one gate */
    SAMPLE_SIZE = 512,
};

#define RATE_MAX (UINT64_C(1) << 40)

enum gate_message_type {
    /* From the gate. A flow's slot is taken from DIAL until CLOSE, even if it was refused. */
    GATE_READY, /* after GATE_CONFIGURE, and after each GATE_SET_UP_TAP */
    GATE_LOOKUP,
    GATE_DIAL,
    GATE_CLOSE,
    GATE_COUNTERS,
    GATE_LINK_ENDED,
    GATE_SAMPLE,
    GATE_KEEP_ALIVE, /* the guest has asked whether a flow's server is still there */
    /* To the gate. */
    GATE_CONFIGURE, /* with the uplink's tap, if it has one */
    GATE_SET_UP_TAP,
    GATE_LINK,              /* with the VMM's socket */
    GATE_LOOKUP_ANSWER,     /* with ANSWER_YES: `address`, and a socket if records will come */
    GATE_DIAL_ANSWER,       /* with a connected socket if the answer is ANSWER_YES */
    GATE_KEEP_ALIVE_ANSWER, /* it is; otherwise nothing comes */
    GATE_MESSAGE_TYPES
};

enum answer {
    ANSWER_YES,
    ANSWER_DENIED,
    ANSWER_FAILED,
    ANSWER_COUNT
};

/* Why the gate would not pass on a flow's first bytes. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_OTHER_NAME, /* `name` is the one that the ClientHello gave */
    REFUSAL_NO_NAME,
    REFUSAL_MALFORMED,
    REFUSAL_COUNT
};

enum link_kind {
    LINK_VHOST_USER,
    LINK_STREAM,
    LINK_STAND_IN,
    LINK_KINDS
};

struct gate_config {
    uint8_t link; /* enum link_kind */
    uint32_t mtu;
    uint32_t max_flows;
    uint32_t packets_per_second; /* this and the next: each way, and 0 for no limit */
    uint64_t bytes_per_second;
    bool no_receive_offloads; /* for guests that run XDP */
    bool has_tap, segment_all;
    bool has_no_stand_ins6;
};

/* What a VMM has asked of the tap that it believes it has. */
struct tap_setup {
    uint8_t header_size;
    bool checksums, tso4, tso6; /* what its guest can receive */
};

/* The start of a dropped frame, after its 12-byte offload header. Both lengths count that. */
struct frame_sample {
    uint8_t rule; /* enum bh_rule */
    uint32_t full_length;
    uint16_t length;
    uint8_t bytes[SAMPLE_SIZE];
};

struct gate_message {
    uint8_t type;
    uint32_t id; /* of a lookup; or of a flow, as its slot and above that a generation */
    uint8_t answer;
    uint8_t protocol;
    uint16_t record_type; /* of a lookup: one that has a dns_type_name(), or 0 */
    uint32_t address;
    bool is_ip6; /* then `address6` counts; a name's stand-in is always given as IPv4 */
    uint8_t address6[16];
    uint16_t port;
    bool has_peek_offset; /* the socket has SO_PEEK_OFF on, which needs Linux 6.9 */
    bool aborted;
    uint8_t refusal; /* enum refusal */
    uint64_t sent, received;
    union {
        char name[NAME_SIZE]; /* in GATE_DIAL_ANSWER: what a ClientHello must name, if not empty */
        struct frame_sample sample;
        struct gate_config config;
        struct tap_setup tap;
        struct counters counters;
    };
};

static inline uint32_t flow_slot(uint32_t id)
{
    return id % FLOWS_MAX;
}

size_t gate_message_encode(const struct gate_message *message, uint8_t out[GATE_MESSAGE_MAX]);
MUST_CHECK bool gate_message_decode(const uint8_t *bytes, size_t length, struct gate_message *out);

/* As packet_receive(). */
enum arrival gate_message_receive(int socket, struct gate_message *out, int *fd);
