/* libbulkhead-frame: validation of what a guest hands to a virtio-net device.
 *
 * A record is a 12-byte little-endian virtio_net_hdr followed by an Ethernet frame. Copy it out of
 * guest memory, give the copy to bh_frame_check(), and write to the tap only what bh_frame_next()
 * then returns.
 *
 * Nothing here allocates, makes a system call or keeps state, so any thread may call it.
 *
 * SPDX-License-Identifier: MIT */
#ifndef BULKHEAD_FRAME_H
#define BULKHEAD_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BH_HEADER_SIZE 12
#define BH_FRAME_MAX 65597 /* the largest IPv6 packet, an Ethernet header and two VLAN tags */
#define BH_RECORD_MAX (BH_HEADER_SIZE + BH_FRAME_MAX)

/* The virtio-net feature bits that bear on what a guest may transmit. */
#define BH_FEATURE_CSUM (UINT64_C(1) << 0)
#define BH_FEATURE_HOST_TSO4 (UINT64_C(1) << 11)
#define BH_FEATURE_HOST_TSO6 (UINT64_C(1) << 12)
#define BH_FEATURE_HOST_ECN (UINT64_C(1) << 13)
#define BH_FEATURE_HOST_UFO (UINT64_C(1) << 14)
#define BH_FEATURE_HOST_USO (UINT64_C(1) << 56)
/* What Bulkhead's own gate offers. */
#define BH_FEATURES_DEFAULT \
    (BH_FEATURE_CSUM | BH_FEATURE_HOST_TSO4 | BH_FEATURE_HOST_TSO6 | BH_FEATURE_HOST_ECN)

/* Cut every TSO frame in software, for a tap that refuses them. */
#define BH_SEGMENT_ALL 1U
/* The caller ends TCP and UDP itself and forwards no frame, so the MTU does not apply. */
#define BH_TERMINATING 2U

struct bh_config {
    uint64_t features;      /* as negotiated with the guest; other bits are ignored */
    uint32_t mtu;           /* of the IP packet, without link header or tags */
    uint32_t max_vlan_tags; /* 2 suits most */
    uint32_t flags;         /* BH_SEGMENT_ALL, BH_TERMINATING */
};

/* Values and names are stable; new rules are added at the end. */
enum bh_rule {
    BH_ACCEPTED,
    BH_FRAME_SHORT,
    BH_FRAME_LONG,
    BH_FRAME_MTU,
    BH_HDR_IGNORED,
    BH_HDR_FEATURE,
    BH_GSO_TYPE,
    BH_VLAN_DEPTH,
    BH_IP4_HEADER,
    BH_IP4_CSUM,
    BH_IP6_HEADER,
    BH_IP6_CHAIN,
    BH_IP_LENGTH,
    BH_IP_LENGTH_ZERO,
    BH_IP_PADDING,
    BH_FRAG_OFFLOAD,
    BH_FRAG_BOUNDS,
    BH_TCP_HEADER,
    BH_UDP_LENGTH,
    BH_CSUM_BOUNDS,
    BH_CSUM_IN_HEADER,
    BH_CSUM_OTHER,
    BH_GSO_PROTO,
    BH_GSO_CSUM,
    BH_GSO_NO_CSUM,
    BH_GSO_SIZE_ZERO,
    BH_GSO_SIZE_RANGE,
    BH_GSO_SINGLE,
    BH_GSO_COMPLEX,
    BH_GSO_ECN,
    BH_WORK_BUDGET, /* for the caller to count: it paused between two bh_frame_next() calls */
    BH_RULE_COUNT
};

/* Where the headers are, in bytes from the start of the frame. */
struct bh_layout {
    uint32_t length;         /* without padding */
    uint32_t network;        /* after the link header and its tags */
    uint32_t transport;      /* after the IP header, options and extensions; else `network` */
    uint32_t payload;        /* after the TCP or UDP header; else `transport` */
    uint32_t protocol_field; /* the byte that `protocol` was read from */
    uint32_t fragment_offset;
    uint16_t ethertype;
    uint8_t ip_version; /* 4, 6, or 0 for anything else */
    uint8_t protocol;
    bool is_fragment;
    bool more_fragments;
    bool source_routed; /* the checksum may cover other addresses than the header's */
};

/* What an accepted frame still needs. */
enum bh_shape {
    BH_PLAIN,       /* nothing: it goes out whole, with a zero header */
    BH_TSO,         /* nothing: it goes out whole, with a header that we derived */
    BH_SEGMENT_TCP, /* cutting into TCP segments */
    BH_SEGMENT_UDP, /* cutting into UDP datagrams */
    BH_FRAGMENT_UDP /* cutting into IP fragments */
};

struct bh_frame {
    uint8_t *bytes; /* the frame, inside the record that was checked */
    struct bh_layout layout;
    uint64_t notes; /* bit N is set if rule N ignored or mended something */
    uint32_t shape; /* enum bh_shape */
    uint32_t segment_size;
    uint32_t progress;     /* private to bh_frame_next() */
    bool checksum_pending; /* the TCP or UDP checksum field holds only the pseudo-header's sum */
    bool finished;         /* bh_frame_next() has nothing more */
};

/* Judges a record and normalises it in place, so the guest must not be able to write to it.
 * Returns BH_ACCEPTED, or the rule that drops it. `frame->notes` is set either way, and
 * `frame->layout` also for BH_FRAME_MTU, so that the caller can answer with an ICMP error. */
enum bh_rule bh_frame_check(const struct bh_config *config, uint8_t *record, size_t length,
                            struct bh_frame *frame);

/* Gives the next record to write for an accepted frame and returns its length, or 0 when there are
 * no more. `*record` points into the checked record or into `scratch`, until the next call. */
size_t bh_frame_next(struct bh_frame *frame, uint8_t scratch[BH_RECORD_MAX],
                     const uint8_t **record);

/* Such as "csum-in-header"; NULL for a value that is no rule. */
const char *bh_rule_name(enum bh_rule rule);
/* The rule's condition, in a few words; NULL for a value that is no rule. */
const char *bh_rule_reason(enum bh_rule rule);

#ifdef __cplusplus
}
#endif

#endif
