/* The table of flows. Each is one of the guest's connections, and one socket from the supervisor.
 */
#pragma once

#include "base/siphash.h"
#include "gate/gate.h"
#include "gate/uplink/ip_address.h"
#include "gate/uplink/tcp_state.h"
#include "gate/uplink/tls_guard.h"

struct sockets;
struct flow;

struct flow_key {
    struct ip_address address, guest_address;
    uint16_t port, guest_port;
    uint32_t protocol;
};

/* What differs between TCP and UDP. Each of these may close the flow. */
struct flow_kind {
    /* The flow has its socket if the answer is yes. */
    void (*answered)(struct flow *flow, const struct gate_message *answer);
    void (*socket_ready)(struct flow *flow, uint32_t events);
    /* Its turn to send to the guest, asked for with flow_wake(). */
    void (*work)(struct flow *flow);
    void (*timed_out)(struct flow *flow);
    void (*abandon)(struct flow *flow);
};

struct flow {
    struct sockets *sockets;
    const struct flow_kind *kind; /* NULL while the slot is free */
    struct flow_key key;
    uint32_t id;
    struct flow *next; /* in its bucket, or among the free */
    struct list awake;
    struct watch socket;
    uint64_t due; /* 0 for never */
    uint64_t sent, received;
    struct tcp_state tcp;
    struct tls_guard guard;
};

struct flows {
    struct sockets *sockets;
    struct hash_key hash_key;
    struct list awake;
    struct timer timer;
    struct flow *free, *last_found;
    uint32_t slots_touched; /* so that memory is used only for as many as were ever open at once */
    struct flow *buckets[FLOWS_MAX];
    struct flow slots[FLOWS_MAX];
};

void flows_init(struct flows *flows, struct sockets *sockets);
struct flow *flow_find(struct flows *flows, const struct flow_key *key);
/* Takes a slot and asks the supervisor for a socket. NULL when there is none. */
struct flow *flow_open(struct flows *flows, const struct flow_key *key,
                       const struct flow_kind *kind);
/* An aborted TCP flow gives the far side a reset. */
void flow_close(struct flow *flow, bool aborted);
void flow_wake(struct flow *flow);
void flow_set_timeout(struct flow *flow, uint64_t delay_ms);

void flows_answered(struct flows *flows, const struct gate_message *answer, int fd);
/* Gives the flows that are awake their turns. True if it stopped for the budget. */
bool flows_work(struct flows *flows);
void flows_abandon(struct flows *flows);
