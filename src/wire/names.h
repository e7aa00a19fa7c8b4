/* Host names, and the addresses that stand for them inside a sandbox. */
#pragma once

#include "base/base.h"

enum {
    NAME_SIZE = 254
}; /* RFC 1035's 253 characters, and a terminator */

/* Lower case, without a trailing dot. False unless every label is 1 to 63 letters, digits, - or _,
 * and the last is no number, which a resolver would read as an address. */
MUST_CHECK bool name_canonical(const char *text, char out[NAME_SIZE]);

enum {
    DNS_TYPE_MX = 15,
    DNS_TYPE_TXT = 16,
    DNS_TYPE_SRV = 33
};

/* Of those, whose records are passed on from the host's name servers. NULL for any other. */
const char *dns_type_name(uint16_t type);

#define IP4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

/* Unless --name-range is given, all that the guest sees comes from 198.18.0.0/15 (RFC 2544), so it
 * hides no real host. */
#define SYNTHETIC_BASE IP4(198, 18, 0, 0)
#define SYNTHETIC_MASK IP4(255, 254, 0, 0)
#define GATEWAY_ADDRESS IP4(198, 19, 255, 1) /* also the DNS and DHCP server */
#define GUEST_ADDRESS IP4(198, 19, 255, 2)
#define GUEST_NETMASK IP4(255, 255, 255, 252)

/* As bytes. The link has fd42:4b48:4400::/64, and a name's stand-in is its IPv4 one under
 * 2001:2::/96 (RFC 5180). A local source and a global destination make programs that can use both
 * families prefer IPv4 (RFC 6724, 6, rule 5). */
#define GUEST_PREFIX6 0xfd, 0x42, 0x4b, 0x48, 0x44
#define GATEWAY_ADDRESS6 GUEST_PREFIX6, [15] = 1
#define GATEWAY_ON_LINK6 0xfe, 0x80, [15] = 1
#define GUEST_ADDRESS6 GUEST_PREFIX6, [15] = 2 /* under `run`; other guests choose their own */
#define SYNTHETIC_PREFIX6 0x20, 0x01, 0x00, 0x02

enum {
    GUEST_PREFIX6_BITS = 64
};

static inline bool is_synthetic(uint32_t address)
{
    return (address & SYNTHETIC_MASK) == SYNTHETIC_BASE;
}
