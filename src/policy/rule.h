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
    RULE_PORT_SPANS_MAX = 16
};

struct port_span {
    uint16_t first, last;
};

struct rule {
    char text[RULE_TEXT_MAX];
    bool deny;
    enum rule_kind kind;
    bool tcp, udp;
    struct port_span ports[RULE_PORT_SPANS_MAX];
    size_t port_count;
    char name[NAME_SIZE];
    bool has_range; /* always for an address; for a name, where it may resolve to */
    struct range range;
};

MUST_CHECK bool rule_parse(const char *text, bool deny, struct rule *rule, struct error *error);
