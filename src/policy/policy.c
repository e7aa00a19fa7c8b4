#include "policy/policy.h"

#include "base/text.h"

bool policy_add(struct policy *policy, const char *text, bool deny, struct error *error)
{
    if (policy->count == POLICY_RULES_MAX)
        return fail(error, "there are more than %d rules; use wildcards", POLICY_RULES_MAX);
    policy->rules = reallocate(policy->rules, policy->count + 1, sizeof *policy->rules);
    if (!rule_parse(text, deny, &policy->rules[policy->count], error))
        return false;
    policy->count++;
    return true;
}

void policy_extend(struct policy *policy, const struct policy *other)
{
    policy->rules =
        reallocate(policy->rules, policy->count + other->count + 1, sizeof *policy->rules);
    for (size_t i = 0; i < other->count; i++)
        policy->rules[policy->count++] = other->rules[i];
}

void policy_free(struct policy *policy)
{
    free(policy->rules);
    *policy = (struct policy){0};
}

static bool covers_name(const struct rule *rule, const char *name)
{
    if (rule->kind != RULE_WILDCARD)
        return rule->kind == RULE_PUBLIC ||
               (rule->kind == RULE_NAME && text_equal(rule->name, name));
    size_t length = strlen(name), suffix = strlen(rule->name);
    return length > suffix && name[length - suffix - 1] == '.' && text_ends_with(name, rule->name);
}

static bool covers_port(const struct rule *rule, const struct destination *to)
{
    if (!(to->protocol == IPPROTO_UDP ? rule->udp : rule->tcp))
        return false;
    for (size_t i = 0; i < rule->port_count; i++)
        if (to->port >= rule->ports[i].first && to->port <= rule->ports[i].last)
            return true;
    return false;
}

static bool covers_every_port(const struct rule *rule)
{
    return rule->tcp && rule->udp;
}

/* An IPv6 range such as ::/0 says nothing about IPv4, although we hold IPv4 inside it. */
static bool covers_address(const struct rule *rule, const struct address *address)
{
    return rule->has_range && address_is_ip4(&rule->range.base) == address_is_ip4(address) &&
           range_contains(&rule->range, address);
}

struct verdict policy_judge_name(const struct policy *policy, const char *name)
{
    struct verdict verdict = {DENIED_BY_DEFAULT, NULL};
    for (size_t i = 0; i < policy->count; i++) {
        const struct rule *rule = &policy->rules[i];
        if (!covers_name(rule, name))
            continue;
        if (rule->deny && covers_every_port(rule))
            return (struct verdict){DENIED_BY_RULE, rule};
        if (!rule->deny && !verdict.rule)
            verdict = (struct verdict){ALLOWED, rule};
    }
    return verdict;
}

const char *destination_local_kind(const struct destination *to)
{
    const char *kind = to->address ? address_local_kind(to->address) : NULL;
    return kind ? kind : to->address_is_hosts_own ? "this host's own" : NULL;
}

static bool denies(const struct rule *rule, const struct destination *to)
{
    if (rule->kind == RULE_PUBLIC)
        return to->name || !destination_local_kind(to);
    if (rule->kind != RULE_ADDRESS)
        return to->name && covers_name(rule, to->name);
    if (!to->address)
        return false;
    struct address inner = address_unwrap(to->address);
    return covers_address(rule, to->address) || covers_address(rule, &inner);
}

static bool covers_host(const struct rule *rule, const struct destination *to)
{
    if (to->name)
        return covers_name(rule, to->name);
    return rule->kind == RULE_PUBLIC ||
           (rule->kind == RULE_ADDRESS && covers_address(rule, to->address));
}

/* A wide range such as 0.0.0.0/0 holds local addresses without naming them. */
static bool names_local_address(const struct rule *rule, const struct address *address)
{
    return covers_address(rule, address) &&
           (rule->kind != RULE_ADDRESS || rule->range.bits == 128 ||
            range_local_kind(&rule->range));
}

struct verdict policy_judge(const struct policy *policy, const struct destination *to)
{
    struct verdict verdict = {DENIED_BY_DEFAULT, NULL};
    bool local = destination_local_kind(to) != NULL;
    for (size_t i = 0; i < policy->count; i++) {
        const struct rule *rule = &policy->rules[i];
        if (!covers_port(rule, to))
            continue;
        if (rule->deny && denies(rule, to))
            return (struct verdict){DENIED_BY_RULE, rule};
        if (rule->deny || verdict.decision == ALLOWED || !covers_host(rule, to))
            continue;
        bool allowed = !local || names_local_address(rule, to->address);
        verdict = (struct verdict){allowed ? ALLOWED : DENIED_AS_LOCAL, rule};
    }
    return verdict;
}

struct destination_text destination_format(const struct destination *to)
{
    struct destination_text out;
    struct address_text address =
        to->name ? (struct address_text){""} : address_format(to->address);
    const char *host = to->name ? to->name : address.text;
    if (to->port)
        text_format(out.text, sizeof out.text, "%s%s:%u",
                    to->protocol == IPPROTO_UDP ? "udp://" : "", host, to->port);
    else
        text_format(out.text, sizeof out.text, "%s", host);
    return out;
}

struct destination_text policy_suggest_rule(const struct destination *to)
{
    struct destination_text out = destination_format(to);
    size_t length = strlen(out.text);
    if (to->name && destination_local_kind(to))
        text_format(out.text + length, sizeof out.text - length, "=%s",
                    address_format(to->address).text);
    return out;
}
