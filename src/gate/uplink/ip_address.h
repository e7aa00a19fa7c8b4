/* An address of either family, and the few that the link has. */
#pragma once

#include <string.h>

#include "frame/headers.h"
#include "wire/names.h"

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d. An IPv6 packet with that form is not carried. */
struct ip_address {
    uint8_t bytes[16];
};

enum {
    IP4_IN_IP6 = 12
};

static const struct ip_address gateway6 = {{GATEWAY_ADDRESS6}};
static const struct ip_address gateway_on_link = {{GATEWAY_ON_LINK6}};

static inline struct ip_address ip4_address(uint32_t ip4)
{
    struct ip_address address = {{[10] = 0xff, 0xff}};
    store_be32(address.bytes + IP4_IN_IP6, ip4);
    return address;
}

static inline struct ip_address ip6_address(const uint8_t *bytes)
{
    struct ip_address address;
    memcpy(address.bytes, bytes, sizeof address.bytes);
    return address;
}

static inline bool ip_shares_bytes(struct ip_address one, struct ip_address other, size_t count)
{
    return memcmp(one.bytes, other.bytes, count) == 0;
}

static inline bool ip_equal(struct ip_address one, struct ip_address other)
{
    return ip_shares_bytes(one, other, sizeof one.bytes);
}

static inline bool is_ip4(struct ip_address address)
{
    return ip_shares_bytes(address, ip4_address(0), IP4_IN_IP6);
}

static inline uint32_t ip4_of(struct ip_address address)
{
    return load_be32(address.bytes + IP4_IN_IP6);
}

static inline uint32_t ip_header_size(struct ip_address address)
{
    return is_ip4(address) ? IP4_SIZE : IP6_SIZE;
}

static inline bool is_gateway(struct ip_address address)
{
    return ip_equal(address, ip4_address(GATEWAY_ADDRESS)) || ip_equal(address, gateway6) ||
           ip_equal(address, gateway_on_link);
}

/* The IPv6 address that stands for the same name as this synthetic IPv4 one. */
static inline struct ip_address stand_in6(uint32_t synthetic)
{
    struct ip_address address = {{SYNTHETIC_PREFIX6}};
    store_be32(address.bytes + IP4_IN_IP6, synthetic);
    return address;
}

static inline bool is_stand_in6(struct ip_address address)
{
    return is_synthetic(ip4_of(address)) && ip_equal(address, stand_in6(ip4_of(address)));
}
