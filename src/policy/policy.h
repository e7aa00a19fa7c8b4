/* The one evaluator. It is pure: it resolves nothing and sends nothing. */
#pragma once

#include "policy/rule.h"

enum {
    POLICY_RULES_MAX = 65536
};

struct policy {
    struct rule *rules;
    size_t count;
};

struct destination {
    const char *name;              /* canonical; NULL when the guest dialled an address */
    const struct address *address; /* NULL until the name is resolved */
    bool address_is_hosts_own;
    uint8_t protocol; /* IPPROTO_TCP or IPPROTO_UDP */
    uint16_t port;
};

enum decision {
    ALLOWED,
    DENIED_BY_DEFAULT,
    DENIED_BY_RULE,
    DENIED_AS_LOCAL,
};

struct verdict {
    enum decision decision;
    const struct rule *rule; /* the one that decided, if any did */
};

MUST_CHECK bool policy_add(struct policy *policy, const char *text, bool deny, struct error *error);
/* Adds all of `other`'s rules. */
void policy_extend(struct policy *policy, const struct policy *other);
void policy_free(struct policy *policy);

/* Whether a name may be looked up at all, before any port is known. */
struct verdict policy_judge_name(const struct policy *policy, const char *name);
/* Ask before resolving a name, and again for each address that it resolves to. */
struct verdict policy_judge(const struct policy *policy, const struct destination *destination);

struct destination_text {
    char text[NAME_SIZE + 128];
};

/* HOST:PORT, with udp:// before it for UDP. Only the name if the port is 0. */
struct destination_text destination_format(const struct destination *destination);
/* The narrowest usual rule that would allow the destination. */
struct destination_text policy_suggest_rule(const struct destination *destination);
/* Why the destination's address counts as local; NULL if it does not. */
const char *destination_local_kind(const struct destination *destination);
