/* Sizes and field offsets of the headers that the frame core understands. */
#pragma once

#include <stdint.h>

enum {
    VNET_FLAGS = 0,
    VNET_GSO_TYPE = 1,
    VNET_HDR_LEN = 2,
    VNET_GSO_SIZE = 4,
    VNET_CSUM_START = 6,
    VNET_CSUM_OFFSET = 8,
    VNET_NUM_BUFFERS = 10,
    VNET_NEEDS_CSUM = 1,
    GSO_NONE = 0,
    GSO_TCP4 = 1,
    GSO_UDP_FRAGMENTS = 3,
    GSO_TCP6 = 4,
    GSO_UDP_SEGMENTS = 5,
    GSO_ECN = 0x80,

    MAC_SIZE = 6,
    ETHERNET_SIZE = 14,
    VLAN_TAG_SIZE = 4,
    ETHER_IP4 = 0x0800,
    ETHER_ARP = 0x0806,
    ETHER_VLAN = 0x8100,
    ETHER_IP6 = 0x86dd,
    ETHER_VLAN_OUTER = 0x88a8,

    IP_LENGTH_MAX = 65535,
    IP4_SIZE = 20,
    IP4_LENGTH = 2,
    IP4_ID = 4,
    IP4_FRAGMENT = 6,
    IP4_PROTOCOL = 9,
    IP4_CHECKSUM = 10,
    IP4_SOURCE = 12,
    IP4_DESTINATION = 16,
    IP4_DONT_FRAGMENT = 0x4000,
    IP4_MORE_FRAGMENTS = 0x2000,
    IP4_OFFSET_MASK = 0x1fff,
    IP6_SIZE = 40,
    IP6_LENGTH = 4,
    IP6_NEXT = 6,
    IP6_SOURCE = 8,
    IP6_DESTINATION = 24,
    IP6_FRAGMENT_SIZE = 8,

    PROTO_HOP_BY_HOP = 0,
    PROTO_ICMP = 1,
    PROTO_TCP = 6,
    PROTO_UDP = 17,
    PROTO_ROUTING = 43,
    PROTO_FRAGMENT = 44,
    PROTO_AUTHENTICATION = 51,
    PROTO_ICMP6 = 58,
    PROTO_OPTIONS = 60,

    TCP_SIZE = 20,
    TCP_SEQUENCE = 4,
    TCP_DATA_OFFSET = 12,
    TCP_FLAGS = 13,
    TCP_CHECKSUM = 16,
    TCP_URGENT = 18,
    FLAG_FIN = 0x01,
    FLAG_SYN = 0x02,
    FLAG_RST = 0x04,
    FLAG_PSH = 0x08,
    FLAG_ACK = 0x10,
    FLAG_URG = 0x20,
    FLAG_CWR = 0x80,

    UDP_SIZE = 8,
    UDP_LENGTH = 4,
    UDP_CHECKSUM = 6,
};

static inline uint16_t load_be16(const uint8_t *at)
{
    return (uint16_t)(at[0] * 256U + at[1]);
}

static inline uint16_t load_le16(const uint8_t *at)
{
    return (uint16_t)(at[1] * 256U + at[0]);
}

static inline uint32_t load_be32(const uint8_t *at)
{
    return load_be16(at) * 65536U + load_be16(at + 2);
}

static inline void store_be16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value / 256);
    at[1] = (uint8_t)value;
}

static inline void store_le16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value / 256);
}

static inline void store_be32(uint8_t *at, uint32_t value)
{
    store_be16(at, value / 65536);
    store_be16(at + 2, value % 65536);
}
