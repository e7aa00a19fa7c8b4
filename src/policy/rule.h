/* One rule, as written after --allow or --deny. */
#pragma once

#include "policy/address.h"
#include "wire/names.h"

enum rule_kind {
    RULE_NAME,
    RULE_WILDCARD, /* any depth below `name` */
    RULE_ADDRESS,
    RULE_PUBLIC, /* any name or address that is not local */
};

enum {
    RULE_TEXT_MAX = 512,
    RULE_METHODS_MAX = 128,
    RULE_ORIGIN_MAX = 128,
    RULE_PORT_SPANS_MAX = 16
};

struct port_span {
    uint16_t first, last;
};

struct rule {
    uint64_t key; /* these three are the index's */
    struct rule *next;
    size_t number;

    bool deny;
    enum rule_kind kind;
    bool tcp, udp;
    bool has_range; /* always for an address; for a name, where it may resolve to */
    struct range range;
    bool names_ports; /* and does not leave them to the default */
    size_t port_count;
    struct port_span ports[RULE_PORT_SPANS_MAX];
    char name[NAME_SIZE];

    char methods[RULE_METHODS_MAX]; /* as in ",GET,HEAD,"; empty for any */
    char path[RULE_TEXT_MAX];       /* a pattern; if there is one, the rule is inspected */
    char text[RULE_TEXT_MAX];
    char origin[RULE_ORIGIN_MAX]; /* a preset, FILE:LINE or the like; empty for a flag */
};

/* One rule. A preset is several, so it is the policy's business. */
MUST_CHECK bool rule_parse(const char *text, bool deny, struct rule *rule, struct error *error);

static inline bool rule_is_inspected(const struct rule *rule)
{
    return rule->path[0];
}
