/* Guards for metadata and private addresses are tested here, on the function, and never dialled. */
#include <fnmatch.h>

#include "base/text.h"
#include "policy/file.h"
#include "policy/path.h"
#include "unit.h"

enum {
    TCP = IPPROTO_TCP,
    UDP = IPPROTO_UDP
};

struct example {
    const char *rules; /* separated by spaces; ! marks a denial, and + stands for a space */
    const char *name, *address;
    uint8_t protocol;
    uint16_t port;
    enum decision expected;
};

static struct policy policy_of(const char *rules)
{
    struct policy policy = {0};
    struct error error;
    AUTO_FREE char *copy = copy_string(rules);
    char *rest = copy;
    for (char *rule; *rules && (rule = strsep(&rest, " "));) {
        if (strchr(rule, '+'))
            *strchr(rule, '+') = ' ';
        if (!policy_add(&policy, rule + (*rule == '!'), *rule == '!', "", &error))
            fail_msg("%s", error.text);
    }
    return policy;
}

static void check(const struct example *example)
{
    struct policy policy = policy_of(example->rules);
    struct range range;
    struct error error;
    assert_true(!example->address || range_parse(example->address, &range, &error));
    const struct destination to = {example->name, example->address ? &range.base : NULL, false,
                                   example->protocol, example->port};
    enum decision decision = policy_judge(&policy, &to).decision;
    if (decision != example->expected)
        fail_msg("'%s' gives %d for %s (%s)", example->rules, decision,
                 destination_format(&to).text, example->address);
    policy_free(&policy);
}

TEST(rules_cover_what_they_say_and_no_more)
{
    static const struct example examples[] = {
        {"", "example.com", NULL, TCP, 443, DENIED_BY_DEFAULT},
        {"example.com", "example.com", NULL, TCP, 443, ALLOWED},
        {"Example.COM.", "example.com", NULL, TCP, 80, ALLOWED},
        {"example.com", "example.com", NULL, TCP, 22, DENIED_BY_DEFAULT},
        {"example.com", "example.com", NULL, UDP, 443, DENIED_BY_DEFAULT},
        {"example.com", "www.example.com", NULL, TCP, 443, DENIED_BY_DEFAULT},
        {"example.com", NULL, "192.0.2.7", TCP, 443, DENIED_BY_DEFAULT},
        {"example.com:8000-8099", "example.com", NULL, TCP, 8099, ALLOWED},
        {"example.com:8000-8099", "example.com", NULL, TCP, 8100, DENIED_BY_DEFAULT},
        {"udp://example.com:123", "example.com", NULL, UDP, 123, ALLOWED},
        {"udp://example.com:123", "example.com", NULL, TCP, 123, DENIED_BY_DEFAULT},
        {"*.example.com", "a.b.example.com", NULL, TCP, 443, ALLOWED},
        {"*.example.com", "example.com", NULL, TCP, 443, DENIED_BY_DEFAULT},
        {"*.example.com", "badexample.com", NULL, TCP, 443, DENIED_BY_DEFAULT},
        {"bücher.example", "xn--bcher-kva.example", NULL, TCP, 443, ALLOWED},
        {"192.0.2.0/24:443", NULL, "192.0.2.255", TCP, 443, ALLOWED},
        {"192.0.2.0/24:443", NULL, "192.0.3.0", TCP, 443, DENIED_BY_DEFAULT},
        {"[2001:db8::1]:443", NULL, "2001:db8::1", TCP, 443, ALLOWED},
        {"@public", "example.com", "192.0.2.7", TCP, 443, ALLOWED},
        {"@public:22", NULL, "192.0.2.7", TCP, 443, DENIED_BY_DEFAULT},
        {"*.example.com !a.example.com", "a.example.com", NULL, TCP, 443, DENIED_BY_RULE},
        {"!a.example.com udp://a.example.com:9", "a.example.com", NULL, UDP, 9, DENIED_BY_RULE},
        {"example.com !192.0.2.0/24", "example.com", "192.0.2.7", TCP, 443, DENIED_BY_RULE},
        {"example.com !192.0.2.0/24", "example.com", "64:ff9b::c000:207", TCP, 443, DENIED_BY_RULE},
        {"db.corp:5432=10.20.0.0/16", "db.corp", "10.20.3.4", TCP, 5432, ALLOWED},
        {"db.corp:5432=10.20.0.0/16", "db.corp", "10.21.3.4", TCP, 5432, DENIED_AS_LOCAL},
        {"10.0.0.5:5432", NULL, "10.0.0.5", TCP, 5432, ALLOWED},
        {"10.0.0.5:443 example.com", "example.com", "10.0.0.5", TCP, 443, DENIED_AS_LOCAL},
        {"0.0.0.0/0:80", NULL, "169.254.169.254", TCP, 80, DENIED_AS_LOCAL},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        check(&examples[i]);
}

TEST(a_name_that_resolves_to_a_local_address_is_refused)
{
    static const char *const local[] = {"127.0.0.1",
                                        "0.0.0.0",
                                        "169.254.169.254",
                                        "10.1.2.3",
                                        "172.31.255.255",
                                        "192.168.0.1",
                                        "100.100.100.200",
                                        "224.0.0.1",
                                        "255.255.255.255",
                                        "::",
                                        "::1",
                                        "fe80::1",
                                        "fd00:ec2::254",
                                        "ff02::1",
                                        "::ffff:169.254.169.254",
                                        "64:ff9b::a9fe:a9fe",
                                        "2002:7f00:1::",
                                        "::10.0.0.1"};
    static const char *const public[] = {"172.32.0.1", "100.128.0.1", "198.51.100.1",
                                         "2001:db8::1"};
    for (size_t i = 0; i < COUNT_OF(local); i++) {
        check(&(struct example){"example.com", "example.com", local[i], TCP, 80, DENIED_AS_LOCAL});
        check(&(struct example){"@public", NULL, local[i], TCP, 80, DENIED_AS_LOCAL});
    }
    for (size_t i = 0; i < COUNT_OF(public); i++)
        check(&(struct example){"example.com", "example.com", public[i], TCP, 80, ALLOWED});
}

TEST(a_name_is_looked_up_only_if_some_port_of_it_is_allowed)
{
    struct policy policy = policy_of("*.example.com:22 !b.example.com !c.example.com:80 192.0.2.7");
    assert_int_equal(policy_judge_name(&policy, "a.example.com").decision, ALLOWED);
    assert_int_equal(policy_judge_name(&policy, "b.example.com").decision, DENIED_BY_RULE);
    assert_int_equal(policy_judge_name(&policy, "c.example.com").decision, ALLOWED);
    assert_int_equal(policy_judge_name(&policy, "example.org").decision, DENIED_BY_DEFAULT);
    policy_free(&policy);
}

TEST(a_rule_with_no_sure_meaning_is_refused)
{
    static const char *const wrong[] = {"",
                                        "*",
                                        "a*.example.com",
                                        "a.*.com",
                                        "example.com:",
                                        "example.com:0",
                                        "example.com:65536",
                                        "example.com:9-8",
                                        "example..com",
                                        "192.0.2.0/33",
                                        "0x7f.1",
                                        "2130706433",
                                        "@nothing",
                                        "example.com=nonsense",
                                        "exa mple.com",
                                        "ftp://example.com"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct rule rule;
        struct error error;
        if (rule_parse(wrong[i], false, &rule, &error))
            fail_msg("'%s' was accepted", wrong[i]);
    }
}

TEST(requests_are_judged_by_method_and_path)
{
#define SIMPLE "GET,head+https://a.test/simple/**"
#define NO_ADMIN "a.test !*+https://a.test/admin/**"
    static const struct {
        const char *rules, *method, *target;
        enum decision expected;
    } examples[] = {
        {SIMPLE, "HEAD", "/simple/a/b/?x=/../", ALLOWED},
        {SIMPLE, "GET", "/simple", ALLOWED},
        {SIMPLE, "GET", "/%73imple/a", ALLOWED},
        {SIMPLE, "POST", "/simple/a", DENIED_BY_DEFAULT},
        {SIMPLE, "GET,HEAD", "/simple/a", DENIED_BY_DEFAULT},
        {SIMPLE, "GET", "/simpler", DENIED_BY_DEFAULT},
        {SIMPLE, "GET", "/Simple/a", DENIED_BY_DEFAULT},
        {SIMPLE, "GET", "/simple/../admin", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/.%2E/admin", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/..;x/admin", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/a%2fb", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/a\\b", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/a%00", DENIED_AS_AMBIGUOUS},
        {SIMPLE, "GET", "/simple/%2", DENIED_AS_AMBIGUOUS},
        {SIMPLE " a.test", "PUT", "/@scope%2fname", ALLOWED},
        {"GET+https://a.test/x/*", "GET", "/x/a", ALLOWED},
        {"GET+https://a.test/x/*", "GET", "/x/a/b", DENIED_BY_DEFAULT},
        {"GET+https://a.test/x/*", "GET", "/x/", DENIED_BY_DEFAULT},
        {"GET+https://*.test/**/*.whl", "GET", "/a/b/c.whl", ALLOWED},
        {"GET+http://a.test/**", "GET", "/", DENIED_BY_DEFAULT},
        {NO_ADMIN, "GET", "/other", ALLOWED},
        {NO_ADMIN, "GET", "/admin", DENIED_BY_RULE},
        {NO_ADMIN, "GET", "//ADMIN;x/users", DENIED_BY_RULE},
        {NO_ADMIN, "GET", "/%61dmin/", DENIED_BY_RULE},
        {NO_ADMIN, "GET", "/x/../admin", DENIED_AS_AMBIGUOUS},
        {"a.test !POST+http://a.test/**", "post", "/", DENIED_BY_RULE},
    };
    const struct destination to = {.name = "a.test", .protocol = TCP, .port = 443};
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_POLICY struct policy policy = policy_of(examples[i].rules);
        if (policy_judge_request(&policy, &to, examples[i].method, examples[i].target).decision !=
            examples[i].expected)
            fail_msg("'%s' is wrong for %s", examples[i].rules, examples[i].target);
    }
    check(&(struct example){NO_ADMIN, "a.test", NULL, TCP, 443, ALLOWED});
    AUTO_POLICY struct policy policy = policy_of(NO_ADMIN " b.test");
    assert_true(policy_inspects(&policy, &to));
    assert_false(policy_inspects(&policy, &(struct destination){"b.test", NULL, false, TCP, 443}));
}

/* The plain, slow way to say the same. */
static bool matches_slowly(const char *pattern, const char *path)
{
    char wanted[32] = "", given[32] = "";
    if (!*pattern)
        return !*path;
    size_t wanted_length = strcspn(pattern + 1, "/");
    size_t given_length = *path ? strcspn(path + 1, "/") : 0;
    text_format(wanted, sizeof wanted, "%.*s", (int)wanted_length, pattern + 1);
    if (text_equal(wanted, "**"))
        return matches_slowly(pattern + 3, path) ||
               (*path && matches_slowly(pattern, path + 1 + given_length));
    if (!*path)
        return false;
    text_format(given, sizeof given, "%.*s", (int)given_length, path + 1);
    return (*given ? fnmatch(wanted, given, 0) == 0 : !*wanted) &&
           matches_slowly(pattern + 1 + wanted_length, path + 1 + given_length);
}

static void make_path(char out[64], size_t choices, unsigned *seed)
{
    static const char *const segments[] = {"a", "ab", "aab", "", "*", "**", "a*", "*a*b"};
    size_t length = 0;
    for (int left = rand_r(seed) % 5; left >= 0; left--) {
        text_format(out + length, 64 - length, "/%s", segments[(size_t)rand_r(seed) % choices]);
        length = strlen(out);
    }
}

TEST(patterns_match_as_the_slow_way_says)
{
    unsigned seed = 1, matched = 0;
    for (int i = 0; i < 100000; i++) {
        char pattern[64] = "", path[64] = "";
        make_path(pattern, 8, &seed);
        make_path(path, 4, &seed);
        bool matches = path_matches(pattern, path, false);
        if (matches != matches_slowly(pattern, path))
            fail_msg("%s against %s", pattern, path);
        if (matches && !path_matches(pattern, path, true))
            fail_msg("%s allows %s but does not deny it", pattern, path);
        matched += matches;
    }
    assert_in_range(matched, 5000, 50000);
}

TEST(the_index_finds_a_range_of_every_length)
{
    for (unsigned bits = 8; bits <= 32; bits++) {
        char rule[64];
        text_format(rule, sizeof rule, "@public !203.0.113.171/%u", bits);
        check(&(struct example){rule, NULL, "203.0.113.171", TCP, 80, DENIED_BY_RULE});
        check(&(struct example){rule, NULL, "203.0.113.170", TCP, 80,
                                bits < 32 ? DENIED_BY_RULE : ALLOWED});
        check(&(struct example){rule, NULL, "202.0.113.171", TCP, 80, ALLOWED});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_cover_what_they_say_and_no_more),
        cmocka_unit_test(a_name_that_resolves_to_a_local_address_is_refused),
        cmocka_unit_test(a_name_is_looked_up_only_if_some_port_of_it_is_allowed),
        cmocka_unit_test(a_rule_with_no_sure_meaning_is_refused),
        cmocka_unit_test(requests_are_judged_by_method_and_path),
        cmocka_unit_test(patterns_match_as_the_slow_way_says),
        cmocka_unit_test(the_index_finds_a_range_of_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
