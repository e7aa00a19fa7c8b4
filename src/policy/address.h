/* IP addresses and ranges. IPv4 is held in its IPv4-mapped form, so one comparison serves both. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"

struct address {
    uint8_t bytes[16];
};

struct range {
    struct address base;
    unsigned bits; /* of 128 */
};

struct address_text {
    char text[INET6_ADDRSTRLEN + 2];
};

struct address address_from_ip4(uint32_t ip4);
bool address_is_ip4(const struct address *address);
MUST_CHECK bool address_from_socket(const struct sockaddr *socket_address, struct address *out);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);
/* IPv6 comes in brackets, as rules spell it. */
struct address_text address_format(const struct address *address);

/* The IPv4 address inside a NAT64, 6to4, Teredo or IPv4-compatible address; else the same. */
struct address address_unwrap(const struct address *address);

/* ADDRESS or ADDRESS/BITS; an IPv6 address may stand in brackets. */
MUST_CHECK bool range_parse(const char *text, struct range *out, struct error *error);
bool range_contains(const struct range *range, const struct address *address);
/* The loopback, private or otherwise local range that holds the whole of `range`, by name. */
const char *range_local_kind(const struct range *range);
/* The same for one address, in whatever IPv6 form it is wrapped. */
const char *address_local_kind(const struct address *address);
/* Whether VPNs such as Clash and sing-box give it out in place of a name's own. No metadata service
 * and no usual network lies in those ranges. */
bool address_may_be_fake(const struct address *address);
