/* The ways into a running sandbox: its control socket and its published ports. Each connection
 * becomes a tunnel to init. The supervisor only carries the bytes. */
#pragma once

#include "events/log.h"
#include "job/guest.h"
#include "network/unsent.h"
#include "supervisor/ports.h"

struct listeners {
    struct guest *guest;
    struct unsent *unsent;
    struct event_log *log;
    struct host_socket inbound[TUNNELS_MAX]; /* of connections to published ports, by tunnel */
    const struct listener *came_through[TUNNELS_MAX];
    bool is_lent[TUNNELS_MAX]; /* to `serve` */
    size_t count; /* of places that have been used; one whose socket is closed is free again */
    struct listener {
        struct listeners *all;
        struct watch socket;
        struct published_port port; /* zeroed for the control socket */
    } each[PUBLISHED_PORTS_MAX + 1];
};

/* Owns `control`. Connections wait until the command has started. */
MUST_CHECK bool listeners_open(struct listeners *listeners, struct guest *guest,
                               struct unsent *unsent, struct event_log *log, int control,
                               const struct published_ports *ports, struct error *error);
MUST_CHECK bool listeners_publish(struct listeners *listeners, const struct published_port *port,
                                  struct error *error);
/* Resets its connections too. False if it was not open. */
bool listeners_withdraw(struct listeners *listeners, const struct published_port *port);
/* To a port, or with 0 for a call. It succeeds without setting `*fd` if none is free just now. */
MUST_CHECK bool listeners_open_tunnel(struct listeners *listeners, uint16_t port, int *fd,
                                      struct error *error);
/* Call it after every turn of the loop. */
void listeners_update(struct listeners *listeners);
/* Resets the connections to published ports, and those of `serve`. Pause the channel first. */
void listeners_cut(struct listeners *listeners);
/* Before the network stops. */
void listeners_close(struct listeners *listeners);
