#include "bulkhead/frame.h"

static const struct {
    const char *name, *reason;
} rules[BH_RULE_COUNT] = {
    [BH_FRAME_SHORT] = {"frame-short", "shorter than an Ethernet header"},
    [BH_FRAME_LONG] = {"frame-long", "longer than 65,597 bytes"},
    [BH_FRAME_MTU] = {"frame-mtu", "larger than the MTU and cannot be cut to fit"},
    [BH_HDR_IGNORED] = {"hdr-ignored", "a header field that is never used is not zero"},
    [BH_HDR_FEATURE] = {"hdr-feature", "asks for an offload that was not negotiated"},
    [BH_GSO_TYPE] = {"gso-type", "unknown or tunnel GSO type, or ECN on a type that is not TCP"},
    [BH_VLAN_DEPTH] = {"vlan-depth", "a truncated VLAN tag, or too many"},
    [BH_IP4_HEADER] = {"ip4-header", "wrong IPv4 version, or a header too short or too long"},
    [BH_IP4_CSUM] = {"ip4-csum", "wrong IPv4 header checksum"},
    [BH_IP6_HEADER] = {"ip6-header", "wrong IPv6 version, or a truncated header"},
    [BH_IP6_CHAIN] = {"ip6-chain", "extension headers leave the packet, or number more than 16"},
    [BH_IP_LENGTH] = {"ip-length", "IP length beyond the frame or below its header"},
    [BH_IP_LENGTH_ZERO] = {"ip-length-zero", "IP length of zero on TCP GSO"},
    [BH_IP_PADDING] = {"ip-padding", "bytes after the IP packet"},
    [BH_FRAG_OFFLOAD] = {"frag-offload", "a fragment asks for an offload"},
    [BH_FRAG_BOUNDS] = {"frag-bounds",
                        "a fragment ends past 65,535, overlaps, or splits the transport header"},
    [BH_TCP_HEADER] = {"tcp-header", "TCP data offset below 5 or beyond the packet"},
    [BH_UDP_LENGTH] = {"udp-length", "UDP length below 8 or beyond the IP payload"},
    [BH_CSUM_BOUNDS] = {"csum-bounds", "the checksum field is not wholly inside the packet"},
    [BH_CSUM_IN_HEADER] = {"csum-in-header", "the checksum starts inside the link or IP header"},
    [BH_CSUM_OTHER] = {"csum-other", "the checksum field is not the outer TCP or UDP one"},
    [BH_GSO_PROTO] = {"gso-proto", "the GSO type disagrees with the IP version or protocol"},
    [BH_GSO_CSUM] = {"gso-csum", "the checksum offsets disagree with the transport header"},
    [BH_GSO_NO_CSUM] = {"gso-no-csum", "GSO without NEEDS_CSUM"},
    [BH_GSO_SIZE_ZERO] = {"gso-size-zero", "GSO with a segment size of zero"},
    [BH_GSO_SIZE_RANGE] = {"gso-size-range", "segment size below 8 or above what the MTU allows"},
    [BH_GSO_SINGLE] = {"gso-single", "the GSO payload fits one segment"},
    [BH_GSO_COMPLEX] = {"gso-complex", "GSO with tags, options, extensions, SYN, RST, URG or UDP"},
    [BH_GSO_ECN] = {"gso-ecn", "the ECN bit disagrees with TCP's CWR flag"},
    [BH_WORK_BUDGET] = {"work-budget", "more work than one turn allows"},
};

const char *bh_rule_name(enum bh_rule rule)
{
    return (unsigned)rule < BH_RULE_COUNT ? rules[rule].name : NULL;
}

const char *bh_rule_reason(enum bh_rule rule)
{
    return (unsigned)rule < BH_RULE_COUNT ? rules[rule].reason : NULL;
}
