#include "base/files.h"
#include "base/siphash.h"
#include "base/units.h"
#include "unit.h"

static uint64_t parsed(bool (*parse)(const char *, uint64_t *, struct error *), const char *text)
{
    uint64_t value;
    struct error error;
    return parse(text, &value, &error) ? value : UINT64_MAX;
}

TEST(sizes_and_durations_read_as_people_write_them)
{
    assert_int_equal(parsed(parse_size, "512m"), 512 * MIB);
    assert_int_equal(parsed(parse_size, "1.5GiB"), 1536 * MIB);
    assert_int_equal(parsed(parse_duration, "90"), 90000);
    assert_int_equal(parsed(parse_duration, "1h30m"), 5400000);
    assert_int_equal(parsed(parse_duration, "0.5s"), 500);
    static const char *const wrong[] = {"", "-1", "1x", "G", "1e9", "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(parsed(parse_size, wrong[i]), UINT64_MAX);
        assert_int_equal(parsed(parse_duration, wrong[i]), UINT64_MAX);
    }
}

TEST(escaping_leaves_only_printable_text)
{
    char out[64];
    text_escape(out, sizeof out, "é\033[\n\xff\xc2\x9b", 8);
    assert_string_equal(out, "é\\x1b[\\x0a\\xff\\xc2\\x9b");
}

TEST(a_clean_path_cannot_climb)
{
    char out[PATH_MAX];
    assert_true(path_clean("/./a//b..c/", out));
    assert_string_equal(out, "a/b..c");
    assert_true(path_clean("./", out));
    assert_string_equal(out, ".");
    assert_false(path_clean("a/../b", out));
}

TEST(siphash_gives_the_value_in_its_paper)
{
    const struct hash_key key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    const uint8_t message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    assert_true(siphash(&key, message, sizeof message) == 0xa129ca6149be45e5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_durations_read_as_people_write_them),
        cmocka_unit_test(escaping_leaves_only_printable_text),
        cmocka_unit_test(a_clean_path_cannot_climb),
        cmocka_unit_test(siphash_gives_the_value_in_its_paper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
