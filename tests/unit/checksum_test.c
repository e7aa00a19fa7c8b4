#include <string.h>

#include "frame/checksum.h"
#include "unit.h"

static void assert_all_agree(const uint8_t *bytes, uint32_t length)
{
    uint16_t expected = sum_scalar(bytes, length);
    assert_int_equal(sum_portable(bytes, length), expected);
    assert_int_equal(sum_bytes(bytes, length), expected);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        assert_int_equal(sum_avx2(bytes, length), expected);
#endif
}

TEST(the_example_of_rfc_1071_sums_as_printed)
{
    const uint8_t bytes[] = {0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
    assert_int_equal(sum_scalar(bytes, sizeof bytes), 0xddf2);
}

TEST(fast_sums_equal_the_plain_one_at_every_alignment)
{
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 3000; round++) {
        uint32_t offset = round % 33,
                 length = round < 600 ? round : next_random(&seed) % BH_FRAME_MAX;
        /* Of the exact size, so that the sanitizer sees a read past the end. */
        AUTO_FREE uint8_t *bytes = allocate(offset + length + !length, 1);
        for (uint32_t i = 0; i < length; i++)
            bytes[offset + i] = (uint8_t)next_random(&seed);
        assert_all_agree(bytes + offset, length);
    }
}

TEST(no_carry_is_lost_in_the_largest_frame)
{
    static uint8_t bytes[BH_FRAME_MAX];
    assert_all_agree(bytes, sizeof bytes);
    memset(bytes, 0xff, sizeof bytes);
    assert_all_agree(bytes, sizeof bytes);
    assert_all_agree(bytes, sizeof bytes - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_of_rfc_1071_sums_as_printed),
        cmocka_unit_test(fast_sums_equal_the_plain_one_at_every_alignment),
        cmocka_unit_test(no_carry_is_lost_in_the_largest_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
