/* What the guest's segments do to a flow and to its socket. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gate/uplink/tcp.h"
#include "gate/uplink/tcp_segment.h"

enum {
    SEGMENT_SIZE_MIN = 64,
    DUPLICATES_FOR_LOSS = 3,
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
    struct flow *flow = syn->key.address == GATEWAY_ADDRESS
                            ? NULL
                            : flow_open(&sockets->flows, &syn->key, &tcp_flow);
    if (!flow) {
        segment_refuse(sockets, syn);
        return;
    }
    uint32_t first = initial_sequence(sockets, &syn->key) + 1;
    uint32_t largest = sockets->gate->config.mtu - IP4_SIZE - TCP_SIZE;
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

static size_t write_to_socket(struct flow *flow, const uint8_t *bytes, size_t length)
{
    struct tcp_state *tcp = &flow->tcp;
    ssize_t taken = length ? write(flow->socket.fd, bytes, length) : 0;
    if (taken < 0 && errno != EAGAIN)
        tcp->socket_failed = tcp->readable = true;
    taken = MAX(taken, 0);
    flow->sent += (size_t)taken;
    if ((size_t)taken < length)
        tcp->refused_data = tcp->owes_ack = true;
    return (size_t)taken;
}

bool tcp_flush_held(struct flow *flow)
{
    struct reader approved = guard_approved(&flow->guard);
    if (approved.left > 0)
        guard_flushed(&flow->guard, write_to_socket(flow, approved.at, approved.left));
    return guard_approved(&flow->guard).left == 0;
}

/* A hello is written only from the guard's copy, so a retransmission cannot change it. */
static size_t write_guarded(struct flow *flow, const uint8_t *bytes, size_t length)
{
    struct tls_guard *guard = &flow->guard;
    struct reader in = reader_of(bytes, length);
    while (tcp_flush_held(flow) && in.left > 0 && !guard->refusal) {
        size_t passable = guard_passable(guard, in.at, in.left);
        size_t taken =
            passable ? write_to_socket(flow, in.at, passable) : guard_hold(guard, in.at, in.left);
        if (passable)
            guard_passed(guard, in.at, taken);
        else if (taken == 0)
            gate_count(flow->sockets->gate, LIMIT_HELLOS);
        take(&in, taken);
        if (taken < MAX(passable, 1))
            break;
    }
    return length - in.left;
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

static void take_data(struct flow *flow, const struct segment *segment)
{
    struct tcp_state *tcp = &flow->tcp;
    bool finishes = segment->flags & FLAG_FIN;
    if (sequence_before(tcp->expected, segment->sequence)) {
        if ((segment->length > 0 || finishes) && !tcp->refused_data)
            tcp_repeat_ack(flow);
        return;
    }
    uint32_t old = tcp->expected - segment->sequence;
    if (old > 0 || segment->length > 0 || finishes)
        tcp->owes_ack = true;
    if (old > segment->length || tcp->guest_finished || tcp->socket_failed)
        return;
    size_t length = segment->length - old;
    size_t taken = guard_active(&flow->guard)
                       ? write_guarded(flow, segment->payload + old, length)
                       : write_to_socket(flow, segment->payload + old, length);
    tcp->expected += (uint32_t)taken;
    if (taken == length && finishes)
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
        take_data(flow, segment);
    }
    flow_wake(flow);
}

void tcp_take(struct sockets *sockets, const struct packet *packet)
{
    const struct segment segment = segment_parse(packet);
    struct flow *flow = flow_find(&sockets->flows, &segment.key);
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
