#include "gate/uplink/flow.h"

#include <string.h>

#include "base/io.h"
#include "gate/uplink/sockets.h"

/* Deadlines move with every acknowledgement and rarely arrive, so they are not kept in order.
 * One timer looks at all of them, and no more often than this. */
enum {
    SCAN_INTERVAL_MS = 20
};

static struct flow **bucket_of(struct flows *flows, const struct flow_key *key)
{
    return &flows->buckets[siphash(&flows->hash_key, key, sizeof *key) % FLOWS_MAX];
}

struct flow *flow_find(struct flows *flows, const struct flow_key *key)
{
    struct flow *flow = flows->last_found;
    if (flow && flow->kind && memcmp(&flow->key, key, sizeof *key) == 0)
        return flow;
    flow = *bucket_of(flows, key);
    while (flow && memcmp(&flow->key, key, sizeof *key) != 0)
        flow = flow->next;
    return flows->last_found = flow;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
    struct flow *flow = CONTAINER_OF(watch, struct flow, socket);
    flow->kind->socket_ready(flow, events);
}

static struct flow *take_slot(struct flows *flows)
{
    struct flow *flow = flows->free;
    if (flow) {
        flows->free = flow->next;
    } else if (flows->slots_touched < flows->sockets->gate->config.max_flows) {
        flow = &flows->slots[flows->slots_touched];
        flow->id = flows->slots_touched++;
    }
    return flow;
}

static void ask_for_socket(const struct flow *flow)
{
    const struct ip_address address = flow->key.address;
    struct gate_message dial = {.type = GATE_DIAL,
                                .id = flow->id,
                                .protocol = (uint8_t)flow->key.protocol,
                                .is_ip6 = !is_ip4(address) && !is_stand_in6(address),
                                .port = flow->key.port};
    if (dial.is_ip6)
        memcpy(dial.address6, address.bytes, sizeof dial.address6);
    else
        dial.address = ip4_of(address);
    gate_tell(flow->sockets->gate, &dial);
}

struct flow *flow_open(struct flows *flows, const struct flow_key *key,
                       const struct flow_kind *kind)
{
    struct gate *gate = flows->sockets->gate;
    struct flow *flow = take_slot(flows), **bucket = bucket_of(flows, key);
    if (!flow) {
        gate_count(gate, LIMIT_FLOWS);
        return NULL;
    }
    *flow = (struct flow){.sockets = flows->sockets,
                          .kind = kind,
                          .key = *key,
                          .id = flow->id + FLOWS_MAX,
                          .next = *bucket,
                          .socket = {.fd = -1, .ready = socket_ready}};
    *bucket = flow;
    ask_for_socket(flow);
    return flow;
}

void flow_close(struct flow *flow, bool aborted)
{
    struct flows *flows = &flow->sockets->flows;
    struct gate *gate = flow->sockets->gate;
    watch_close(&gate->loop, &flow->socket);
    struct gate_message close = {.type = GATE_CLOSE,
                                 .id = flow->id,
                                 .aborted = aborted,
                                 .refusal = (uint8_t)flow->guard.refusal,
                                 .sent = flow->sent,
                                 .received = flow->received};
    if (close.refusal == REFUSAL_OTHER_NAME)
        memcpy(close.name, flow->guard.held->name, NAME_SIZE);
    guard_end(&flow->guard);
    gate_tell(gate, &close);
    struct flow **link = bucket_of(flows, &flow->key);
    while (*link != flow)
        link = &(*link)->next;
    *link = flow->next;
    list_remove(&flow->awake);
    flow->kind = NULL;
    flow->due = 0;
    flow->next = flows->free;
    flows->free = flow;
}

void flow_wake(struct flow *flow)
{
    if (!list_linked(&flow->awake))
        list_append(&flow->sockets->flows.awake, &flow->awake);
}

static void scan_by(struct flows *flows, uint64_t due)
{
    struct loop *loop = &flows->sockets->gate->loop;
    due = MAX(due, loop->now + SCAN_INTERVAL_MS);
    if (!timer_running(&flows->timer) || due < flows->timer.due)
        timer_start(loop, &flows->timer, due - loop->now);
}

void flow_set_timeout(struct flow *flow, uint64_t delay_ms)
{
    flow->due = flow->sockets->gate->loop.now + delay_ms;
    scan_by(&flow->sockets->flows, flow->due);
}

static void scan(struct timer *timer)
{
    struct flows *flows = CONTAINER_OF(timer, struct flows, timer);
    for (uint32_t i = 0; i < flows->slots_touched; i++) {
        struct flow *flow = &flows->slots[i];
        if (flow->due && flow->due <= flows->sockets->gate->loop.now) {
            flow->due = 0;
            flow->kind->timed_out(flow);
        }
        if (flow->due)
            scan_by(flows, flow->due);
    }
}

void flows_answered(struct flows *flows, const struct gate_message *answer, int fd)
{
    struct flow *flow = &flows->slots[flow_slot(answer->id)];
    if (!flow->kind || flow->id != answer->id || flow->socket.fd >= 0) {
        close_fd(&fd); /* the guest gave up meanwhile */
        return;
    }
    struct gate_message outcome = *answer;
    uint32_t events = EPOLLIN | EPOLLET |
                      (flow->key.protocol == PROTO_TCP ? EPOLLOUT | EPOLLRDHUP | EPOLLPRI : 0);
    flow->socket.fd = fd;
    if (outcome.answer == ANSWER_YES &&
        !watch_try(&flows->sockets->gate->loop, &flow->socket, events))
        outcome.answer = ANSWER_FAILED;
    flow->kind->answered(flow, &outcome);
}

bool flows_work(struct flows *flows)
{
    struct gate *gate = flows->sockets->gate;
    while (!list_empty(&flows->awake) && !gate_congested(gate)) {
        if (gate->budget <= 0)
            return true;
        struct flow *flow = CONTAINER_OF(flows->awake.next, struct flow, awake);
        list_remove(&flow->awake);
        gate->budget -= COST_OF_FRAME;
        flow->kind->work(flow);
    }
    return false;
}

void flows_abandon(struct flows *flows)
{
    for (uint32_t i = 0; i < flows->slots_touched; i++)
        if (flows->slots[i].kind)
            flows->slots[i].kind->abandon(&flows->slots[i]);
}

void flows_init(struct flows *flows, struct sockets *sockets)
{
    flows->sockets = sockets;
    flows->timer.fire = scan;
    list_init(&flows->awake);
    random_fill(&flows->hash_key, sizeof flows->hash_key);
}
