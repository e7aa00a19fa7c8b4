/* A set of rules, and the one evaluator. It is pure: it resolves nothing and sends nothing. */
#pragma once

#include "base/buffer.h"
#include "policy/index.h"

#define FAKE_IP_VARIABLE "BULKHEAD_FAKE_IP_VPN"

enum {
    POLICY_RULES_MAX = 65536,
    CEILINGS_MAX = 3 /* the system's, the environment's and an API client's */
};

/* A zeroed one allows nothing. */
struct policy {
    struct rule **rules;
    size_t count;
    struct rule_index index;
    bool has_inspected_rules;
    bool is_behind_fake_ips;    /* then those do not count as local, as a name's */
    struct policy *ceiling;     /* which must allow a thing too; it may have one of its own */
    char path[RULE_ORIGIN_MAX]; /* of a ceiling's file */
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
    DENIED_AS_AMBIGUOUS, /* a request's path */
};

struct verdict {
    enum decision decision;
    const struct rule *rule;      /* the one that decided, if any did */
    const struct policy *ceiling; /* if that is what denied it */
};

/* One rule, which is copied. */
MUST_CHECK bool policy_add_rule(struct policy *policy, const struct rule *rule,
                                struct error *error);
/* Adds copies of `other`'s rules and ceilings. */
void policy_extend(struct policy *policy, const struct policy *other);
/* Returns a new, empty ceiling. */
struct policy *policy_add_ceiling(struct policy *policy, const char *path);
void policy_free(struct policy *policy);
#define AUTO_POLICY __attribute__((cleanup(policy_free)))

/* Of the first rule that seems meant for the host's loopback, and does not reach it. */
void policy_warn(const struct policy *policy);

/* For another process. `policy` must be zeroed; free it even after a failure. */
void policy_encode(const struct policy *policy, struct buffer *out);
MUST_CHECK bool policy_decode(const void *bytes, size_t length, struct policy *policy,
                              struct error *error);

/* Whether a name may be looked up at all, before any port is known. */
struct verdict policy_judge_name(const struct policy *policy, const char *name);
/* Ask before resolving a name, and again for each address that it resolves to. */
struct verdict policy_judge(const struct policy *policy, const struct destination *to);
/* `target` is a path, with any query. */
struct verdict policy_judge_request(const struct policy *policy, const struct destination *to,
                                    const char *method, const char *target);
/* Whether a rule, here or in a ceiling, has methods or paths for the destination. */
bool policy_inspects(const struct policy *policy, const struct destination *to);
bool policy_has_inspected_rules(const struct policy *policy);

struct destination_text {
    char text[RULE_TEXT_MAX];
};

/* HOST:PORT, with udp:// before it for UDP. Only the name if the port is 0. */
struct destination_text destination_format(const struct destination *to);
/* Whether it is a name with an address that a fake-IP VPN may have given it. */
bool destination_may_be_fake(const struct destination *to);
/* Why the destination's address counts as local; NULL if it does not. */
const char *destination_local_kind(const struct destination *to);

/* In these, `method` and `target` are NULL for a connection or a name. */
/* The narrowest usual rule that would allow it. */
struct destination_text policy_suggest_rule(const struct destination *to, const char *method,
                                            const char *target);
/* One line: what was allowed or denied, why, and what would permit it. */
void verdict_explain(struct verdict verdict, const struct destination *to, const char *method,
                     const char *target, struct error *why);
/* For programs: allowed, no-rule, deny-rule, local-address, ambiguous-path or ceiling. */
const char *verdict_reason(struct verdict verdict);
/* Whether one more allow rule would change it. */
bool verdict_can_be_allowed(struct verdict verdict);
