#include "policy/policy.h"

#include "base/bytes.h"
#include "base/text.h"
#include "policy/host_service.h"

static void append(struct policy *policy, const struct rule *rule)
{
    struct rule *copy = allocate(1, sizeof *copy);
    *copy = *rule;
    if ((policy->count & (policy->count - 1)) == 0)
        policy->rules = reallocate(policy->rules, 2 * policy->count + 1, sizeof(struct rule *));
    policy->rules[policy->count++] = copy;
    policy->has_inspected_rules |= rule_is_inspected(rule);
    rule_index_add(&policy->index, copy);
}

bool policy_add_rule(struct policy *policy, const struct rule *rule, struct error *error)
{
    if (policy->count >= POLICY_RULES_MAX)
        return fail(error, "there are more than %d rules; use wildcards", POLICY_RULES_MAX);
    append(policy, rule);
    return true;
}

struct policy *policy_add_ceiling(struct policy *policy, const char *path)
{
    while (policy->ceiling)
        policy = policy->ceiling;
    policy->ceiling = allocate(1, sizeof *policy);
    text_format(policy->ceiling->path, sizeof policy->path, "%s", path);
    return policy->ceiling;
}

void policy_extend(struct policy *policy, const struct policy *other)
{
    policy->is_behind_fake_ips |= other && other->is_behind_fake_ips;
    for (; other; other = other->ceiling) {
        for (size_t i = 0; i < other->count; i++)
            append(policy, other->rules[i]);
        if (other->ceiling)
            policy = policy_add_ceiling(policy, other->ceiling->path);
    }
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        free(policy->rules[i]);
    free(policy->rules);
    rule_index_free(&policy->index);
    if (policy->ceiling)
        policy_free(policy->ceiling);
    free(policy->ceiling);
    *policy = (struct policy){0};
}

bool policy_has_inspected_rules(const struct policy *policy)
{
    return policy && (policy->has_inspected_rules || policy_has_inspected_rules(policy->ceiling));
}

void policy_warn(const struct policy *policy)
{
    for (size_t i = 0; i < policy->count && !host_service_warn(policy->rules[i]);)
        i++;
}

enum entry_kind {
    ENTRY_ALLOW,
    ENTRY_DENY,
    ENTRY_CEILING,
    ENTRY_FAKE_IPS
};

static void put_entry(struct buffer *out, enum entry_kind kind, const char *text,
                      const char *origin)
{
    buffer_append(out, &(uint8_t){(uint8_t)kind}, 1);
    buffer_append(out, text, strlen(text) + 1);
    buffer_append(out, origin, strlen(origin) + 1);
}

void policy_encode(const struct policy *policy, struct buffer *out)
{
    if (policy && policy->is_behind_fake_ips)
        put_entry(out, ENTRY_FAKE_IPS, "", "");
    for (; policy; policy = policy->ceiling) {
        for (size_t i = 0; i < policy->count; i++) {
            const struct rule *rule = policy->rules[i];
            put_entry(out, rule->deny ? ENTRY_DENY : ENTRY_ALLOW, rule->text, rule->origin);
        }
        if (policy->ceiling)
            put_entry(out, ENTRY_CEILING, "", policy->ceiling->path);
    }
}

static const char *take_terminated(struct reader *in)
{
    return (const char *)take(in, strnlen((const char *)in->at, in->left) + 1);
}

bool policy_decode(const void *bytes, size_t length, struct policy *policy, struct error *error)
{
    struct reader in = reader_of(bytes, length);
    for (size_t ceilings = 0; in.left > 0;) {
        struct rule rule;
        uint8_t kind = take_u8(&in);
        const char *text = take_terminated(&in), *origin = take_terminated(&in);
        if (!text || !origin || kind > ENTRY_FAKE_IPS ||
            (kind == ENTRY_CEILING && ++ceilings > CEILINGS_MAX))
            return fail(error, "the policy arrived damaged");
        if (kind == ENTRY_FAKE_IPS) {
            policy->is_behind_fake_ips = true;
            continue;
        }
        if (kind == ENTRY_CEILING) {
            policy = policy_add_ceiling(policy, origin);
            continue;
        }
        if (!rule_parse(text, kind == ENTRY_DENY, &rule, error))
            return false;
        text_format(rule.origin, sizeof rule.origin, "%s", origin);
        append(policy, &rule);
    }
    return true;
}
