#include "canonical.h"

#include <stdbool.h>
#include <string.h>

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

static size_t big(const uint8_t *at)
{
    return (size_t)at[0] << 8 | at[1];
}

static size_t little(const uint8_t *at)
{
    return (size_t)at[1] << 8 | at[0];
}

/* One's complement addition is addition modulo 65535. */
static size_t residue(const uint8_t *bytes, size_t size, size_t total)
{
    for (size_t i = 0; i < size; i += 2)
        total += big(bytes + i);
    return total % 65535;
}

static const char *check_transport(int protocol, const uint8_t *header, size_t size, bool is_whole)
{
    if (protocol == 6)
        REQUIRE(size >= 20 && header[12] >= 0x50 && (size_t)(header[12] >> 4) * 4 <= size);
    if (protocol == 17)
        REQUIRE(size >= 8 && big(header + 4) >= 8 && (!is_whole || big(header + 4) <= size));
    return NULL;
}

static const char *check_ip4(const uint8_t *ip, size_t size)
{
    REQUIRE(size >= 20 && ip[0] >> 4 == 4);
    size_t header = (size_t)(ip[0] & 15) * 4, offset = (big(ip + 6) & 0x1fff) * 8;
    REQUIRE(header >= 20 && header <= size && big(ip + 2) == size);
    REQUIRE(residue(ip, header, 0) == 0 && offset + size <= 65535);
    return offset ? NULL : check_transport(ip[9], ip + header, size - header, !(ip[6] & 0x20));
}

static const char *check_ip6(const uint8_t *ip, size_t size)
{
    REQUIRE(size >= 40 && ip[0] >> 4 == 6 && big(ip + 4) + 40 == size);
    bool is_whole = true;
    size_t at = 40;
    int next = ip[6];
    while (next == 0 || next == 43 || next == 44 || next == 51 || next == 60) {
        REQUIRE(at + 8 <= size);
        size_t units = ip[at + 1], length = next == 44   ? 8
                                            : next == 51 ? units * 4 + 8
                                                         : units * 8 + 8;
        REQUIRE(at + length <= size);
        if (next == 44 && is_whole && big(ip + at + 2) >> 3)
            return NULL;
        is_whole &= next != 44 || !(ip[at + 3] & 1);
        next = ip[at];
        at += length;
    }
    return check_transport(next, ip + at, size - at, is_whole);
}

static const char *check_plain(const uint8_t *frame, size_t size, size_t mtu)
{
    size_t at = 12;
    for (; big(frame + at) == 0x8100 || big(frame + at) == 0x88a8; at += 4)
        REQUIRE(at < 20 && at + 6 <= size);
    size_t type = big(frame + at), left = size - at - 2;
    REQUIRE(left <= mtu);
    return type == 0x0800   ? check_ip4(frame + at + 2, left)
           : type == 0x86dd ? check_ip6(frame + at + 2, left)
                            : NULL;
}

static const char *check_tso(const uint8_t *header, const uint8_t *frame, size_t size, size_t mtu)
{
    bool six = (header[1] & 0x7f) == 4;
    size_t start = six ? 54 : 34, segment = little(header + 4);
    const uint8_t *ip = frame + 14;
    REQUIRE(header[0] == 1 && (six || (header[1] & 0x7f) == 1) && little(header + 10) == 0);
    REQUIRE(size >= start + 20 && big(frame + 12) == (six ? 0x86dd : 0x0800));
    REQUIRE(six ? ip[6] == 6 : ip[0] == 0x45 && ip[9] == 6 && (big(ip + 6) & 0x3fff) == 0);
    const char *complaint = check_plain(frame, size, SIZE_MAX);
    if (complaint)
        return complaint;
    const uint8_t *tcp = frame + start;
    size_t payload_start = start + (size_t)(tcp[12] >> 4) * 4;
    REQUIRE(little(header + 6) == start && little(header + 8) == 16);
    REQUIRE(little(header + 2) == payload_start);
    REQUIRE(segment >= 8 && segment < size - payload_start && payload_start - 14 + segment <= mtu);
    REQUIRE(header[1] >> 7 == tcp[13] >> 7 && !(tcp[13] & 0x26));
    REQUIRE(big(tcp + 16) % 65535 == residue(ip + (six ? 8 : 12), six ? 32 : 8, 6 + size - start));
    return NULL;
}

const char *canonical_complaint(const uint8_t *record, size_t size, size_t mtu)
{
    static const uint8_t zeros[12];
    REQUIRE(size >= 12 + 14);
    if (memcmp(record, zeros, sizeof zeros) == 0)
        return check_plain(record + 12, size - 12, mtu);
    return check_tso(record, record + 12, size - 12, mtu);
}
