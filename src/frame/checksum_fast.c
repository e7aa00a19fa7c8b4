/* Wide versions of sum_scalar(). They add words in the machine's byte order, which gives the same
 * sum with its bytes in that order (RFC 1071, 2B). */
#include <string.h>

#include "frame/checksum.h"

static uint16_t fold_native(uint64_t sum)
{
    sum = (sum & UINT32_MAX) + (sum >> 32);
    uint16_t native = sum_fold((uint32_t)(sum & UINT32_MAX) + (uint32_t)(sum >> 32));
    uint8_t bytes[2];
    memcpy(bytes, &native, sizeof bytes);
    return load_be16(bytes);
}

/* Written so that compilers turn it into SSE2 or NEON. */
uint16_t sum_portable(const uint8_t *bytes, uint32_t length)
{
    enum {
        LANES = 8,
        BLOCK = LANES * sizeof(uint32_t)
    };
    uint64_t lanes[LANES] = {0}, sum = 0;
    uint32_t at = 0;
    for (; at + BLOCK <= length; at += BLOCK) {
        uint32_t words[LANES];
        memcpy(words, bytes + at, BLOCK);
        for (int i = 0; i < LANES; i++)
            lanes[i] += words[i];
    }
    for (int i = 0; i < LANES; i++)
        sum += lanes[i];
    return sum_fold((uint32_t)fold_native(sum) + sum_scalar(bytes + at, length - at));
}

#ifdef __x86_64__
#include <immintrin.h>

/* vpmaddwd adds neighbouring signed words, so each word is first biased by -32768. A lane gains at
 * most 65536 in magnitude a step, over at most 2,050 steps: far from overflow. */
__attribute__((target("avx2"))) static inline __m256i add_block(__m256i lanes, const uint8_t *at)
{
    __m256i words = _mm256_loadu_si256((const __m256i_u *)at);
    __m256i biased = _mm256_xor_si256(words, _mm256_set1_epi16(INT16_MIN));
    return _mm256_add_epi32(lanes, _mm256_madd_epi16(biased, _mm256_set1_epi16(1)));
}

__attribute__((target("avx2"))) uint16_t sum_avx2(const uint8_t *bytes, uint32_t length)
{
    const uint32_t block = sizeof(__m256i);
    __m256i a = _mm256_setzero_si256(), b = a, c = a, d = a;
    uint32_t at = 0;
    for (; at + 4 * block <= length; at += 4 * block) {
        a = add_block(a, bytes + at);
        b = add_block(b, bytes + (at + block));
        c = add_block(c, bytes + (at + 2 * block));
        d = add_block(d, bytes + (at + 3 * block));
    }
    for (; at + block <= length; at += block)
        a = add_block(a, bytes + at);
    int32_t lanes[8];
    _mm256_storeu_si256((__m256i_u *)lanes,
                        _mm256_add_epi32(_mm256_add_epi32(a, b), _mm256_add_epi32(c, d)));
    int64_t sum = (int64_t)(at / 2) * 32768;
    for (int i = 0; i < 8; i++)
        sum += lanes[i];
    return sum_fold((uint32_t)fold_native((uint64_t)sum) + sum_scalar(bytes + at, length - at));
}
#endif

uint16_t sum_bytes(const uint8_t *bytes, uint32_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_avx2(bytes, length);
#endif
    return sum_portable(bytes, length);
}
