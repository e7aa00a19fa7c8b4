/* The evaluator. */
#include "base/text.h"
#include "policy/host_service.h"
#include "policy/path.h"
#include "policy/policy.h"

static bool covers_name(const struct rule *rule, const char *name)
{
    /* It is not public, and nobody opens their host's loopback in passing. A denial may be wide. */
    if (is_host_service(name) && (rule->kind == RULE_PUBLIC ||
                                  (!rule->deny && (rule->kind != RULE_NAME || !rule->names_ports))))
        return false;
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

const char *destination_local_kind(const struct destination *to)
{
    const char *kind = to->address ? address_local_kind(to->address) : NULL;
    return kind ? kind : to->address_is_hosts_own ? "this host's own" : NULL;
}

bool destination_may_be_fake(const struct destination *to)
{
    return to->name && to->address && !to->address_is_hosts_own && address_may_be_fake(to->address);
}

static bool denies(const struct rule *rule, const struct destination *to)
{
    if (rule->kind == RULE_PUBLIC)
        return to->name ? covers_name(rule, to->name) : !destination_local_kind(to);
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

static bool covers_request(const struct rule *rule, const char *method, const char *target)
{
    char listed[RULE_METHODS_MAX];
    text_format(listed, sizeof listed, ",%s,", method);
    bool has_method =
        !rule->methods[0] ||
        (!strchr(method, ',') && (rule->deny ? strcasestr : strstr)(rule->methods, listed));
    return has_method && path_matches(rule->path, target, rule->deny);
}

/* Of each kind of rule that applies, the one that was written first. */
struct inquiry {
    const struct destination *to; /* port 0 asks about the name alone */
    const char *method, *target;  /* NULL unless it is a request */
    bool is_local, is_ambiguous;
    const struct rule *denial, *allowance;
    const struct rule *but_for_local, *but_for_ambiguity, *ambiguous_denial, *inspection;
};

static void keep_first(const struct rule **kept, const struct rule *rule)
{
    if (!*kept || rule->number < (*kept)->number)
        *kept = rule;
}

static void weigh_for_name(const struct rule *rule, void *context)
{
    struct inquiry *inquiry = context;
    if (covers_name(rule, inquiry->to->name) && (!rule->deny || covers_every_port(rule)))
        keep_first(rule->deny ? &inquiry->denial : &inquiry->allowance, rule);
}

static void weigh(const struct rule *rule, void *context)
{
    struct inquiry *inquiry = context;
    const struct destination *to = inquiry->to;
    if (!covers_port(rule, to) || !(rule->deny ? denies(rule, to) : covers_host(rule, to)))
        return;
    if (rule_is_inspected(rule)) {
        keep_first(&inquiry->inspection, rule);
        if (inquiry->is_ambiguous) {
            keep_first(rule->deny ? &inquiry->ambiguous_denial : &inquiry->but_for_ambiguity, rule);
            return;
        }
        if (inquiry->method ? !covers_request(rule, inquiry->method, inquiry->target) : rule->deny)
            return;
    }
    if (rule->deny)
        keep_first(&inquiry->denial, rule);
    else if (inquiry->is_local && !names_local_address(rule, to->address))
        keep_first(&inquiry->but_for_local, rule);
    else
        keep_first(&inquiry->allowance, rule);
}

static void inquire(const struct policy *policy, struct inquiry *inquiry)
{
    const struct destination *to = inquiry->to;
    rule_client *visit = to->port ? weigh : weigh_for_name;
    rule_index_visit_public(&policy->index, visit, inquiry);
    if (to->name)
        rule_index_visit_name(&policy->index, to->name, visit, inquiry);
    if (!to->address || !to->port)
        return;
    struct address inner = address_unwrap(to->address);
    rule_index_visit_address(&policy->index, to->address, visit, inquiry);
    if (memcmp(&inner, to->address, sizeof inner) != 0)
        rule_index_visit_address(&policy->index, &inner, visit, inquiry);
}

static struct verdict judge_alone(const struct policy *policy, struct inquiry inquiry)
{
    inquire(policy, &inquiry);
    const struct verdict by_precedence[] = {
        {DENIED_BY_RULE, inquiry.denial, NULL},
        {DENIED_AS_AMBIGUOUS, inquiry.ambiguous_denial, NULL},
        {ALLOWED, inquiry.allowance, NULL},
        {DENIED_AS_AMBIGUOUS, inquiry.but_for_ambiguity, NULL},
        {DENIED_AS_LOCAL, inquiry.but_for_local, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(by_precedence); i++)
        if (by_precedence[i].rule)
            return by_precedence[i];
    return (struct verdict){.decision = DENIED_BY_DEFAULT};
}

/* A ceiling's refusal comes first, so that nobody is told to add a rule that cannot help. */
static struct verdict judge(const struct policy *policy, const struct destination *to,
                            const char *method, const char *target)
{
    /* Its address is known beforehand, and its rule needs no =RANGE. */
    struct destination known = *to;
    if (is_host_service(to->name))
        known.address = &host_service_address;
    bool is_fake = policy->is_behind_fake_ips && destination_may_be_fake(to);
    const struct inquiry inquiry = {.to = &known,
                                    .method = method,
                                    .target = target,
                                    .is_local = !is_host_service(to->name) && !is_fake &&
                                                destination_local_kind(to),
                                    .is_ambiguous = method && path_ambiguity(target)};
    for (const struct policy *ceiling = policy->ceiling; ceiling; ceiling = ceiling->ceiling) {
        struct verdict verdict = judge_alone(ceiling, inquiry);
        verdict.ceiling = ceiling;
        if (verdict.decision != ALLOWED)
            return verdict;
    }
    return judge_alone(policy, inquiry);
}

struct verdict policy_judge_name(const struct policy *policy, const char *name)
{
    return judge(policy, &(struct destination){.name = name}, NULL, NULL);
}

struct verdict policy_judge(const struct policy *policy, const struct destination *to)
{
    INVARIANT(to->port != 0);
    return judge(policy, to, NULL, NULL);
}

struct verdict policy_judge_request(const struct policy *policy, const struct destination *to,
                                    const char *method, const char *target)
{
    INVARIANT(to->port != 0);
    return judge(policy, to, method, target);
}

bool policy_inspects(const struct policy *policy, const struct destination *to)
{
    struct inquiry inquiry = {.to = to};
    for (; policy; policy = policy->ceiling)
        if (policy->has_inspected_rules)
            inquire(policy, &inquiry);
    return inquiry.inspection != NULL;
}
