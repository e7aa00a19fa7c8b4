#include "init/encodings.h"

#include "base/bytes.h"
#include "base/text.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

void append_number(struct buffer *out, uint64_t value, size_t width)
{
    struct writer writer = writer_of(buffer_reserve(out, width), width);
    put_big_endian(&writer, value, width);
    out->length += width;
}

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

static void sha1_block(uint32_t state[5], struct reader *in)
{
    uint32_t words[80], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = i < 16 ? take_be32(in)
                          : rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
        uint32_t mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 5) + mixed + e + words[i];
        e = d;
        d = c;
        c = rotate(b, 30);
        b = a;
        a = next;
    }
    const uint32_t mixed[] = {a, b, c, d, e};
    for (size_t i = 0; i < COUNT_OF(mixed); i++)
        state[i] += mixed[i];
}

void append_sha1(struct buffer *message, struct buffer *out)
{
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    uint64_t bit_count = message->length * 8;
    for (append_number(message, 0x80, 1); message->length % 64 != 56;)
        append_number(message, 0, 1);
    append_number(message, bit_count, 8);
    for (struct reader in = reader_of(buffer_bytes(message), message->length); in.left;)
        sha1_block(state, &in);
    for (size_t i = 0; i < COUNT_OF(state); i++)
        append_number(out, state[i], 4);
}

bool pem_take_certificate(const char **pem, struct buffer *der)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const char *at = strstr(*pem, PEM_BEGIN);
    uint32_t bits = 0, bit_count = 0;
    if (!at)
        return false;
    for (at += strlen(PEM_BEGIN); *at && *at != '-'; at++) {
        const char *digit = strchr(digits, *at);
        if (!digit)
            continue;
        bits = (bits << 6 | (uint32_t)(digit - digits)) & UINT16_MAX;
        if ((bit_count += 6) >= 8)
            append_number(der, bits >> (bit_count -= 8), 1);
    }
    *pem = at;
    return true;
}
