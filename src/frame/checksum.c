#include "frame/checksum.h"

uint16_t sum_scalar(const uint8_t *bytes, uint32_t length)
{
    uint32_t sum = 0, at = 0;
    /*@ loop invariant at <= length && 2 * sum <= at * 65535;
        loop assigns at, sum;
        loop variant length - at; */
    for (; at + 1 < length; at += 2)
        sum += load_be16(bytes + at);
    if (at < length)
        sum += bytes[at] * 256U;
    return sum_fold(sum);
}

uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t ip_version, uint8_t protocol, uint32_t length)
{
    uint32_t addresses =
        ip_version == 4 ? sum_scalar(ip + IP4_SOURCE, 8) : sum_scalar(ip + IP6_SOURCE, 32);
    return sum_fold(addresses + protocol + length);
}

void checksum_ip4_header(uint8_t *ip, uint32_t size)
{
    store_be16(ip + IP4_CHECKSUM, 0);
    store_be16(ip + IP4_CHECKSUM, sum_invert(sum_scalar(ip, size)));
}

void checksum_finish(uint8_t *bytes, uint32_t length, uint32_t start, uint32_t field, bool is_tcp)
{
    uint16_t checksum = sum_invert(sum_bytes(bytes + start, length - start));
    /* To UDP, zero means "no checksum" (RFC 768), and an unknown field may be UDP's. */
    store_be16(bytes + field, checksum == 0 && !is_tcp ? 0xffff : checksum);
}
