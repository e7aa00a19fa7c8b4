/* Guards for metadata and private addresses are tested here, on the function, and never dialled. */
#include "base/text.h"
#include "policy/file.h"
#include "unit.h"

enum {
    TCP = IPPROTO_TCP,
    UDP = IPPROTO_UDP
};

struct example {
    const char *rules; /* separated by spaces; ! marks a denial */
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
    for (const char *rule; *rules && (rule = strsep(&rest, " "));)
        if (!policy_add(&policy, rule + (*rule == '!'), *rule == '!', "", &error))
            fail_msg("%s", error.text);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_cover_what_they_say_and_no_more),
        cmocka_unit_test(a_name_that_resolves_to_a_local_address_is_refused),
        cmocka_unit_test(a_name_is_looked_up_only_if_some_port_of_it_is_allowed),
        cmocka_unit_test(a_rule_with_no_sure_meaning_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
