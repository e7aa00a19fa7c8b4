/* The ports that -p and `port add` publish. */
#pragma once

#include "policy/address.h"
#include "store/registry.h"

enum {
    PUBLISHED_PORTS_MAX = 64
};

struct published_ports {
    size_t count;
    struct published_port {
        struct address address;
        uint16_t host_port, guest_port;
    } ports[PUBLISHED_PORTS_MAX];
};

/* [ADDRESS:]HOSTPORT:GUESTPORT */
MUST_CHECK bool published_ports_add(struct published_ports *ports, const char *text,
                                    struct error *error);
/* The same, but one that is there already is left as it is, and a taken host port is refused. */
MUST_CHECK bool published_ports_add_new(struct published_ports *ports, const char *text,
                                        struct error *error);
/* [ADDRESS:]HOSTPORT[:GUESTPORT], where what is left out matches any. Fails if none does. */
MUST_CHECK bool published_ports_remove(struct published_ports *ports, const char *text,
                                       struct error *error);
bool published_ports_contain(const struct published_ports *ports,
                             const struct published_port *port);
json_t *published_ports_json(const struct published_ports *ports);
json_t *published_port_json(const struct published_port *port);

/* ports_stored.c: a sandbox's are in its specification, if it has one, and in its record. */
MUST_CHECK bool published_ports_load(struct published_ports *ports,
                                     const struct sandbox_entry *entry, struct error *error);
/* Hold the sandbox's lock. */
MUST_CHECK bool published_ports_store(const struct published_ports *ports,
                                      struct sandbox_entry *entry, struct error *error);
/* Replaces those in the bytes of a specification, and leaves all else as it is. */
void published_ports_rewrite(const struct published_ports *ports, struct buffer *specification);
