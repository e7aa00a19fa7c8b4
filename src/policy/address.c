#include "policy/address.h"

#include <arpa/inet.h>

#include "base/text.h"

enum {
    IP4_AT = 12,
    IP4_PREFIX_BITS = 96,
    ALL_BITS = 128
};

#define IP4_RANGE(a, b, bits)                                 \
    {                                                         \
        {{[10] = 0xff, 0xff, a, b}}, IP4_PREFIX_BITS + (bits) \
    }
#define IP6_RANGE(bits, ...)  \
    {                         \
        {{__VA_ARGS__}}, bits \
    }

static const struct range all_ip4 = IP4_RANGE(0, 0, 0);

static const struct {
    struct range range;
    const char *kind;
} local_ranges[] = {
    {IP4_RANGE(0, 0, 8), "unspecified"},
    {IP4_RANGE(10, 0, 8), "private"},
    {IP4_RANGE(100, 64, 10), "shared"},
    {IP4_RANGE(127, 0, 8), "loopback"},
    {IP4_RANGE(169, 254, 16), "link-local"},
    {IP4_RANGE(172, 16, 12), "private"},
    {IP4_RANGE(192, 0, 24), "reserved"},
    {IP4_RANGE(192, 168, 16), "private"},
    {IP4_RANGE(198, 18, 15), "reserved"},
    {IP4_RANGE(224, 0, 4), "multicast"},
    {IP4_RANGE(240, 0, 4), "reserved"},
    {IP6_RANGE(128, 0), "unspecified"},
    {IP6_RANGE(128, [15] = 1), "loopback"},
    {IP6_RANGE(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), "private"}, /* local-use NAT64, RFC 8215 */
    {IP6_RANGE(7, 0xfc), "private"},
    {IP6_RANGE(10, 0xfe, 0x80), "link-local"},
    {IP6_RANGE(10, 0xfe, 0xc0), "private"},
    {IP6_RANGE(8, 0xff), "multicast"},
};

static const struct {
    struct range range;
    unsigned at;
    uint8_t flip;
} wrappers[] = {
    {IP6_RANGE(96, 0), IP4_AT, 0},                      /* IPv4-compatible */
    {IP6_RANGE(96, [8] = 0xff, 0xff), IP4_AT, 0},       /* IPv4-translated */
    {IP6_RANGE(96, 0x00, 0x64, 0xff, 0x9b), IP4_AT, 0}, /* NAT64 */
    {IP6_RANGE(16, 0x20, 0x02), 2, 0},                  /* 6to4 */
    {IP6_RANGE(32, 0x20, 0x01), IP4_AT, 0xff},          /* Teredo */
};

struct address address_from_ip4(uint32_t ip4)
{
    struct address address = all_ip4.base;
    uint32_t network_order = htonl(ip4);
    memcpy(address.bytes + IP4_AT, &network_order, sizeof network_order);
    return address;
}

bool address_is_ip4(const struct address *address)
{
    return range_contains(&all_ip4, address);
}

bool address_from_socket(const struct sockaddr *socket_address, struct address *out)
{
    const void *any = socket_address;
    if (socket_address->sa_family == AF_INET)
        *out = address_from_ip4(ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr));
    else if (socket_address->sa_family == AF_INET6)
        memcpy(out->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof out->bytes);
    else
        return false;
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    if (address_is_ip4(address)) {
        struct sockaddr_in ip4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ip4.sin_addr, address->bytes + IP4_AT, sizeof ip4.sin_addr);
        memcpy(out, &ip4, sizeof ip4);
        return sizeof ip4;
    }
    struct sockaddr_in6 ip6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ip6.sin6_addr, address->bytes, sizeof ip6.sin6_addr);
    memcpy(out, &ip6, sizeof ip6);
    return sizeof ip6;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;
    char bare[INET6_ADDRSTRLEN];
    if (address_is_ip4(address))
        inet_ntop(AF_INET, address->bytes + IP4_AT, out.text, sizeof out.text);
    else
        text_format(out.text, sizeof out.text, "[%s]",
                    inet_ntop(AF_INET6, address->bytes, bare, sizeof bare));
    return out;
}

struct address address_unwrap(const struct address *address)
{
    static const struct range unspecified_and_loopback = IP6_RANGE(127, 0);
    if (range_contains(&unspecified_and_loopback, address))
        return *address;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (!range_contains(&wrappers[i].range, address))
            continue;
        struct address inner = all_ip4.base;
        for (unsigned byte = 0; byte < 4; byte++)
            inner.bytes[IP4_AT + byte] = address->bytes[wrappers[i].at + byte] ^ wrappers[i].flip;
        return inner;
    }
    return *address;
}

bool range_parse(const char *text, struct range *out, struct error *error)
{
    char bare[INET6_ADDRSTRLEN + 8];
    size_t length = 0;
    for (const char *at = text; *at && length < sizeof bare - 1; at++)
        if (!(*at == '[' && at == text) &&
            !(*at == ']' && *text == '[' && (!at[1] || at[1] == '/')))
            bare[length++] = *at;
    bare[length] = '\0';
    char *slash = strchr(bare, '/');
    if (slash)
        *slash = '\0';
    bool is_ip6 = strchr(bare, ':');
    *out = all_ip4;
    if (strlen(text) >= sizeof bare ||
        inet_pton(is_ip6 ? AF_INET6 : AF_INET, bare, out->base.bytes + (is_ip6 ? 0 : IP4_AT)) != 1)
        return fail(error, "'%s' is not an IP address such as 192.0.2.7 or [2001:db8::1]", text);
    unsigned width = is_ip6 ? ALL_BITS : ALL_BITS - IP4_PREFIX_BITS;
    uint64_t bits = width;
    if (slash && !text_to_number(slash + 1, strlen(slash + 1), width, &bits))
        return fail(error, "the prefix length of '%s' must be between 0 and %u", text, width);
    out->bits = ALL_BITS - width + (unsigned)bits;
    return true;
}

bool range_contains(const struct range *range, const struct address *address)
{
    unsigned whole = range->bits / 8, rest = range->bits % 8;
    return memcmp(range->base.bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (range->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

const char *range_local_kind(const struct range *range)
{
    for (size_t i = 0; i < COUNT_OF(local_ranges); i++)
        if (range->bits >= local_ranges[i].range.bits &&
            range_contains(&local_ranges[i].range, &range->base))
            return local_ranges[i].kind;
    return NULL;
}

const char *address_local_kind(const struct address *address)
{
    return range_local_kind(&(struct range){address_unwrap(address), ALL_BITS});
}

bool address_may_be_fake(const struct address *address)
{
    static const struct range ranges[] = {IP4_RANGE(198, 18, 15), IP6_RANGE(18, 0xfc),
                                          IP6_RANGE(48, 0xfd, 0xfe, 0xdc, 0xba, 0x98, 0x76)};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (range_contains(&ranges[i], address))
            return true;
    return false;
}
