/* What the guest's segments do to a flow and to its socket. */
#include <sys/socket.h>

#include "gate/uplink/tcp.h"
#include "gate/uplink/tcp_segment.h"

enum {
    SEGMENT_SIZE_MIN = 64,
    DUPLICATES_FOR_LOSS = 3,
    KEEP_ALIVE_INTERVAL_MIN_MS = 500,
    RESET_REACH = 0x10000 << WINDOW_SCALE, /* the most that the guest can have in flight */
};

/* As in RFC 6528, so that a reused pair of ports starts beyond the old flow's numbers. */
static uint32_t initial_sequence(const struct sockets *sockets, const struct flow_key *key)
{
    return (uint32_t)((siphash(&sockets->flows.hash_key, key, sizeof *key) >> 32) +
                      sockets->gate->loop.now * 250);
}

static void begin_flow(struct sockets *sockets, const struct segment *syn)
{
    struct flow *flow =
        is_gateway(syn->key.address) ? NULL : flow_open(&sockets->flows, &syn->key, &tcp_flow);
    if (!flow) {
        segment_refuse(sockets, syn);
        return;
    }
    uint32_t first = initial_sequence(sockets, &syn->key) + 1;
    uint32_t largest = largest_segment(sockets, &syn->key);
    /* Data on a SYN is not acknowledged, so the guest sends it again. */
    flow->tcp = (struct tcp_state){
        .phase = TCP_DIALING,
        .guest_initial = syn->sequence,
        .expected = syn->sequence + 1,
        .discarded = first,
        .unacknowledged = first,
        .next = first,
        .highest = first,
        .recovered_at = first,
        .guest_window = syn->window,
        .window_from = syn->sequence,
        .segment_size = (uint16_t)MIN(MAX(syn->segment_size, (uint32_t)SEGMENT_SIZE_MIN), largest),
        .guest_scale = syn->scale,
        .scaled = syn->has_scale,
    };
}

static void take_syn(struct sockets *sockets, struct flow *flow, const struct segment *syn)
{
    if (flow && syn->sequence == flow->tcp.guest_initial) {
        if (flow->tcp.phase == TCP_GREETING)
            tcp_greet(flow);
        return;
    }
    if (flow)
        tcp_abandon(flow);
    begin_flow(sockets, syn);
}

static bool is_duplicate_ack(const struct tcp_state *tcp, const struct segment *segment,
                             uint32_t window)
{
    return segment->acknowledged == tcp->unacknowledged && tcp->unacknowledged != tcp->highest &&
           segment->length == 0 && !(segment->flags & FLAG_FIN) && window == tcp->guest_window;
}

static void take_progress(struct flow *flow, uint32_t acknowledged)
{
    struct tcp_state *tcp = &flow->tcp;
    tcp->unacknowledged = acknowledged;
    tcp->duplicate_acks = tcp->retries = 0;
    if (sequence_before(tcp->next, acknowledged)) {
        tcp->next = acknowledged;
        tcp->peek_offset_stale = true;
    }
    /* Left behind, it would come to look like the future after 2 GiB. */
    if (sequence_before(tcp->recovered_at, acknowledged))
        tcp->recovered_at = acknowledged;
    tcp_restart_timer(flow);
}

static void take_ack(struct flow *flow, const struct segment *segment)
{
    struct tcp_state *tcp = &flow->tcp;
    uint32_t window = (uint32_t)segment->window << tcp->guest_scale;
    if (sequence_before(segment->acknowledged, tcp->unacknowledged))
        return;
    if (is_duplicate_ack(tcp, segment, window) && ++tcp->duplicate_acks == DUPLICATES_FOR_LOSS &&
        tcp->unacknowledged == tcp->recovered_at) {
        tcp->recovered_at = tcp->highest;
        gate_count(flow->sockets->gate, TCP_RETRANSMISSIONS);
        tcp_rewind(flow);
    }
    bool advanced = segment->acknowledged != tcp->unacknowledged;
    /* A keep-alive lies one before what we expect, and its window is current. */
    if (advanced || !sequence_before(segment->sequence + 1, tcp->window_from)) {
        tcp->guest_window = window;
        tcp->window_from =
            sequence_before(tcp->expected, segment->sequence) ? tcp->expected : segment->sequence;
    }
    if (advanced)
        take_progress(flow, segment->acknowledged);
    else if (tcp->guest_window == 0 || tcp->unacknowledged == tcp->highest)
        tcp->retries = tcp->socket_failed ? tcp->retries : 0; /* it answers, so it is alive */
    /* What lies beyond a window that shrank is lost; a FIN takes no room. */
    uint32_t in_flight = tcp->next - tcp->unacknowledged;
    if (in_flight > tcp->guest_window + (1U << tcp->guest_scale))
        tcp_rewind(flow);
}

static uint32_t expected_next(const struct flow *flow)
{
    const struct batch *batch = &flow->sockets->batch;
    return flow->tcp.expected + (batch->flow == flow ? batch->length : 0);
}

static void take_fin(struct flow *flow)
{
    guard_guest_finished(&flow->guard);
    if (flow->guard.refusal || !tcp_flush_held(flow))
        return;
    flow->tcp.guest_finished = true;
    flow->tcp.expected++;
    shutdown(flow->socket.fd, SHUT_WR);
}

/* RFC 9293 3.8.4. A probe of a closed window looks the same, but is for us to answer. */
static bool is_keep_alive(const struct flow *flow, const struct segment *segment)
{
    const struct tcp_state *tcp = &flow->tcp;
    return segment->sequence + 1 == expected_next(flow) && segment->length == 0 &&
           !(segment->flags & FLAG_FIN) && !tcp->awaiting_space && !tcp->socket_failed;
}

static void pass_keep_alive_on(struct flow *flow)
{
    struct gate *gate = flow->sockets->gate;
    if (flow->tcp.probed_at &&
        (uint32_t)gate->loop.now - flow->tcp.probed_at < KEEP_ALIVE_INTERVAL_MIN_MS)
        return;
    flow->tcp.probed_at = (uint32_t)gate->loop.now;
    gate_tell(gate, &(struct gate_message){.type = GATE_KEEP_ALIVE, .id = flow->id});
}

void tcp_server_is_alive(struct sockets *sockets, uint32_t flow_id)
{
    struct flow *flow = &sockets->flows.slots[flow_slot(flow_id)];
    if (flow->kind == &tcp_flow && flow->id == flow_id) {
        flow->tcp.owes_ack = true;
        flow_wake(flow);
    }
}

static void take_data(struct flow *flow, const struct segment *segment)
{
    struct tcp_state *tcp = &flow->tcp;
    bool finishes = segment->flags & FLAG_FIN;
    if (sequence_before(expected_next(flow), segment->sequence)) {
        if ((segment->length > 0 || finishes) && !tcp->refused_data)
            tcp_repeat_ack(flow);
        return;
    }
    uint32_t old = expected_next(flow) - segment->sequence;
    if (old > 0 || segment->length > 0 || finishes)
        tcp->owes_ack = true;
    if (old > segment->length || tcp->guest_finished || tcp->socket_failed)
        return;
    if (old < segment->length)
        tcp_write(flow, segment->payload + old, segment->length - old);
    if (!finishes)
        return;
    tcp_flush_batch(flow->sockets);
    if (tcp->expected == segment->sequence + segment->length)
        take_fin(flow);
}

static void take_segment(struct flow *flow, const struct segment *segment)
{
    struct tcp_state *tcp = &flow->tcp;
    if (tcp->phase == TCP_GREETING && segment->acknowledged == tcp->highest) {
        tcp->phase = TCP_OPEN;
        tcp->retries = 0;
        tcp_restart_timer(flow);
    }
    if (tcp->phase != TCP_OPEN) {
        segment_refuse(flow->sockets, segment);
        return;
    }
    if (sequence_before(tcp->highest, segment->acknowledged)) {
        tcp->owes_ack = true;
    } else {
        take_ack(flow, segment);
        if (is_keep_alive(flow, segment))
            pass_keep_alive_on(flow);
        else
            take_data(flow, segment);
    }
    flow_wake(flow);
}

void tcp_take(struct sockets *sockets, const struct packet *packet)
{
    const struct segment segment = segment_parse(packet);
    struct flow *flow = flow_find(&sockets->flows, &segment.key);
    if (flow && flow == sockets->batch.flow &&
        (segment.flags & (FLAG_SYN | FLAG_RST) || segment.sequence != expected_next(flow)))
        tcp_flush_batch(sockets);
    if (segment.flags & FLAG_RST) {
        if (flow && segment.sequence - (flow->tcp.expected - 1) <= RESET_REACH)
            flow_close(flow, true);
    } else if ((segment.flags & (FLAG_SYN | FLAG_ACK)) == FLAG_SYN) {
        take_syn(sockets, flow, &segment);
    } else if (!flow) {
        segment_refuse(sockets, &segment);
    } else if ((segment.flags & (FLAG_SYN | FLAG_ACK)) == FLAG_ACK) {
        take_segment(flow, &segment);
    }
}
