/* The Internet checksum (RFC 1071). A "sum" is folded to 16 bits and not yet inverted.
 * Lengths are at most BH_FRAME_MAX. */
#pragma once

#include "bulkhead/frame.h"
#include "frame/headers.h"

static inline uint16_t sum_fold(uint32_t sum)
{
    sum = sum % 65536 + sum / 65536;
    return (uint16_t)(sum % 65536 + sum / 65536);
}

static inline uint16_t sum_invert(uint16_t sum)
{
    return (uint16_t)(0xffff - sum);
}

/* The plain definition. Headers use it, and the faster ones are tested against it. */
uint16_t sum_scalar(const uint8_t *bytes, uint32_t length);
/* The fastest that this processor runs. */
uint16_t sum_bytes(const uint8_t *bytes, uint32_t length);
uint16_t sum_portable(const uint8_t *bytes, uint32_t length);
#ifdef __x86_64__
uint16_t sum_avx2(const uint8_t *bytes, uint32_t length);
#endif

/* The sum of the pseudo-header for `length` bytes of `protocol` under the IP header at `ip`. */
uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t ip_version, uint8_t protocol,
                           uint32_t length);
/* Sets the checksum of an IPv4 header of `size` bytes. */
void checksum_ip4_header(uint8_t *ip, uint32_t size);
/* Does what a NIC does: sums from `start` to `length`, and stores the inverse at `field`. */
void checksum_finish(uint8_t *bytes, uint32_t length, uint32_t start, uint32_t field, bool is_tcp);
