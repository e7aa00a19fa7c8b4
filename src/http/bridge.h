/* One connection's way through the inspector or the courier: an HTTP peer on the outer socket, the
 * other process on the link. Neither is read faster than the other is written. */
#pragma once

#include "http/endpoint.h"
#include "http/transport.h"

struct bridge;

struct bridge_role {
    bool is_server;
    /* Called in place of the endpoint until there is one. Returns whether it got anywhere. */
    bool (*prepare)(struct bridge *bridge);
    /* False if no honest sender would have. */
    bool (*from_link)(struct bridge *bridge, const struct http_message *message);
    void (*from_peer)(void *bridge, const struct http_message *message);
    /* Frees it. */
    void (*ended)(struct bridge *bridge, bool aborted);
};

struct bridge {
    const struct bridge_role *role;
    struct loop *loop;
    struct transport outer, link;
    struct endpoint *endpoint;
    struct timer resume, linger;
    size_t queued;  /* the endpoint's, as last counted */
    bool is_broken; /* ends it at the next step */
};

/* These own their descriptors. */
void bridge_open(struct bridge *bridge, const struct bridge_role *role, struct loop *loop,
                 int link);
void bridge_attach(struct bridge *bridge, int outer);
void bridge_speak(struct bridge *bridge, enum http_version version);
void bridge_tell(struct bridge *bridge, struct http_message message);
/* Has it take another step soon. */
void bridge_wake(struct bridge *bridge);
