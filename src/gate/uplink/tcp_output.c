/* What a flow's socket and its timer make the gate send to the guest. */
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "gate/uplink/tcp.h"
#include "gate/uplink/tcp_segment.h"

enum {
    /* Without SO_PEEK_OFF every peek copies all that is in flight again. */
    IN_FLIGHT_MAX_REREADING = 256 * KIB,
    BURST_FRAMES = 32,
    STREAMING_MIN = 16 * KIB,
    LENT_MIN = 6, /* less would need padding */

    RETRY_FIRST_MS = 200,
    RETRY_LONGEST_MS = 30 * 1000,
    RETRIES_MAX = 12,
    RETRIES_BEFORE_RESET = 3, /* of data that the far side sent before it failed */
    KEEP_ALIVE_MS = 60 * 1000,
    KEEP_ALIVES_MAX = 4,
};

static void send_segment(struct flow *flow, struct segment segment)
{
    struct tcp_state *tcp = &flow->tcp;
    segment.key = flow->key;
    segment.acknowledged = tcp->expected;
    segment.flags |= FLAG_ACK;
    segment.window = (uint16_t)MIN(tcp->our_window >> (tcp->scaled ? WINDOW_SCALE : 0), UINT16_MAX);
    segment.segment_size = tcp->segment_size;
    segment_send(flow->sockets, &segment);
    tcp->owes_ack = false;
}

void tcp_repeat_ack(struct flow *flow)
{
    send_segment(flow, (struct segment){.sequence = flow->tcp.next});
}

/* Mirrors the socket's free space, less a quarter for the kernel's own overhead. */
static void measure_window(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(flow->socket.fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
    uint32_t queued = memory[SK_MEMINFO_WMEM_QUEUED];
    uint32_t free_space = memory[SK_MEMINFO_SNDBUF] - MIN(queued, memory[SK_MEMINFO_SNDBUF]);
    uint32_t window = MIN(free_space / 4 * 3, WINDOW_MAX);
    uint32_t least = MAX(tcp->segment_size, 1U << WINDOW_SCALE) + (1U << WINDOW_SCALE);
    if (!tcp->refused_data && free_space >= queued / 2) {
        tcp->our_window = MAX(window, least);
        return;
    }
    /* The kernel reports new space, and grows the buffer, only after a poll found it short. */
    if (!tcp->awaiting_space)
        watch_rearm(&flow->sockets->gate->loop, &flow->socket);
    tcp->awaiting_space = true;
    tcp->our_window = tcp->refused_data || window < least ? 0 : window;
}

void tcp_greet(struct flow *flow)
{
    const struct tcp_state *tcp = &flow->tcp;
    segment_send(flow->sockets,
                 &(struct segment){.key = flow->key,
                                   .sequence = tcp->highest - 1,
                                   .acknowledged = tcp->expected,
                                   .flags = FLAG_SYN | FLAG_ACK,
                                   .window = (uint16_t)MIN(tcp->our_window, UINT16_MAX),
                                   .segment_size = largest_segment(flow->sockets, &flow->key),
                                   .has_scale = tcp->scaled,
                                   .scale = WINDOW_SCALE});
}

static void reset_both_sides(struct flow *flow)
{
    flow->tcp.our_window = 0;
    uint32_t sequence = flow->tcp.phase == TCP_DIALING ? 0 : flow->tcp.highest;
    send_segment(flow, (struct segment){.sequence = sequence, .flags = FLAG_RST});
    flow_close(flow, true);
}

static bool awaits_guest(const struct tcp_state *tcp)
{
    return tcp->phase == TCP_GREETING || tcp->unacknowledged != tcp->highest ||
           (tcp->guest_window == 0 && tcp->readable) || tcp->socket_failed;
}

static uint64_t timer_delay(const struct tcp_state *tcp)
{
    return awaits_guest(tcp) ? MIN((uint64_t)RETRY_FIRST_MS << tcp->retries, RETRY_LONGEST_MS)
                             : KEEP_ALIVE_MS;
}

void tcp_restart_timer(struct flow *flow)
{
    flow_set_timeout(flow, timer_delay(&flow->tcp));
}

static void hasten_timer(struct flow *flow)
{
    if (flow->due > flow->sockets->gate->loop.now + timer_delay(&flow->tcp))
        tcp_restart_timer(flow);
}

void tcp_rewind(struct flow *flow)
{
    flow->tcp.next = flow->tcp.unacknowledged;
    flow->tcp.peek_offset_stale = flow->tcp.readable = true;
}

static bool takes_large_frames(const struct flow *flow)
{
    uint64_t needed = FEATURE(FEATURE_GUEST_CSUM) |
                      FEATURE(is_ip4(flow->key.address) ? FEATURE_GUEST_TSO4 : FEATURE_GUEST_TSO6);
    return (flow->sockets->gate->link->features & needed) == needed;
}

static uint32_t frame_payload(const struct flow *flow)
{
    uint32_t size = flow->tcp.segment_size;
    /* IPv6 could carry 40 bytes more, but older drivers post buffers that are sized for IPv4. */
    uint32_t most = IP_LENGTH_MAX - ip_header_size(flow->key.address) - TCP_SIZE;
    INVARIANT(size > 0);
    return takes_large_frames(flow) ? most / size * size : size;
}

static uint32_t room_in_window(const struct tcp_state *tcp)
{
    uint32_t in_flight = tcp->next - tcp->unacknowledged;
    uint32_t window =
        MIN(tcp->guest_window, tcp->has_peek_offset ? WINDOW_MAX : IN_FLIGHT_MAX_REREADING);
    uint32_t room = window - MIN(window, in_flight);
    /* Otherwise an acknowledgement is coming, with a window worth a frame. */
    return room >= tcp->segment_size || in_flight == 0 ? room : 0;
}

static void send_next(struct flow *flow, uint8_t flags, uint32_t length, bool is_lent)
{
    struct tcp_state *tcp = &flow->tcp;
    bool was_idle = tcp->unacknowledged == tcp->highest;
    send_segment(flow,
                 (struct segment){
                     .sequence = tcp->next, .flags = flags, .length = length, .is_lent = is_lent});
    tcp->next += length + (flags & FLAG_FIN ? 1 : 0);
    if (sequence_before(tcp->highest, tcp->next))
        tcp->highest = tcp->next;
    if (was_idle)
        tcp_restart_timer(flow);
}

static void show_to_guard(struct flow *flow, uint32_t length)
{
    uint32_t old = MIN(flow->tcp.highest - flow->tcp.next, length);
    guard_hear_server(&flow->guard, segment_payload(flow->sockets) + old, length - old);
    tcp_flush_held(flow);
}

/* The alert comes first, so that the guest's program can say more than "connection reset". */
static void refuse_hello(struct flow *flow)
{
    if (between_records(&flow->guard.from_server) && !flow->tcp.socket_ended) {
        flow->tcp.next = flow->tcp.highest;
        guard_put_alert(&flow->guard, segment_payload(flow->sockets));
        send_next(flow, FLAG_PSH, ALERT_SIZE, false);
    }
    reset_both_sides(flow);
}

static void send_copy(struct flow *flow, uint32_t room)
{
    uint32_t length = tcp_peek(flow, MIN(room, frame_payload(flow)));
    if (length == 0)
        return;
    if (flow->guard.watching)
        show_to_guard(flow, length);
    send_next(flow, FLAG_PSH, length, false);
    flow->tcp.streaming = length >= STREAMING_MIN;
}

/* False if the guest's buffers cannot be had. */
static bool send_in_place(struct flow *flow, uint32_t room)
{
    uint32_t most = frame_payload(flow), wanted = MIN(room, BURST_FRAMES * most), left;
    struct loan loan = {.header_size = REPLY_NETWORK + ip_header_size(flow->key.address) + TCP_SIZE,
                        .frame_payload = most,
                        .length = wanted > most ? wanted / most * most : wanted};
    if (!tcp_peek_into_guest(flow, &loan, &left))
        return false;
    flow->tcp.streaming = left >= STREAMING_MIN;
    for (uint32_t length; (length = MIN(left, most)) >= LENT_MIN; left -= length)
        send_next(flow, FLAG_PSH, length, true);
    if (left > 0) {
        flow->tcp.peek_offset_stale = flow->tcp.readable = true;
        flow->tcp.streaming = false;
    }
    return true;
}

/* One read a turn, so that a bulk flow holds no other up. */
static void send_from_socket(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    bool has_data = tcp->socket_ended ? sequence_before(tcp->next, tcp->end) : tcp->readable;
    uint32_t room = has_data ? room_in_window(tcp) : 0;
    bool in_place = tcp->streaming && !flow->guard.watching && takes_large_frames(flow);
    if (room > 0 && !(in_place && send_in_place(flow, room)))
        send_copy(flow, room);
    if (tcp->socket_ended && tcp->next == tcp->end && !tcp->socket_failed)
        send_next(flow, FLAG_FIN, 0, false);
    else if (room > 0 && (tcp->readable || (tcp->socket_ended && tcp->next != tcp->end)))
        flow_wake(flow);
}

static void work(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    if (tcp->phase != TCP_OPEN)
        return;
    if (flow->guard.refusal) {
        refuse_hello(flow);
        return;
    }
    if (!tcp_discard_acknowledged(flow)) {
        reset_both_sides(flow);
        return;
    }
    if (tcp->owes_ack && !tcp->guest_finished && !tcp->socket_failed)
        measure_window(flow);
    send_from_socket(flow);
    if (tcp->socket_failed && tcp->socket_ended && tcp->discarded == tcp->end) {
        reset_both_sides(flow);
        return;
    }
    if (tcp->owes_ack)
        tcp_repeat_ack(flow);
    if (tcp->guest_finished && fin_acknowledged(tcp))
        flow_close(flow, false);
    else
        hasten_timer(flow);
}

static void announce_space(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    bool lost_data = tcp->refused_data;
    tcp->awaiting_space = tcp->refused_data = false;
    tcp->owes_ack = true;
    if (!lost_data || !tcp_flush_held(flow))
        return;
    /* The update and three duplicates of it make the guest send the rest without its timer. */
    measure_window(flow);
    for (int i = 0; i < 4; i++)
        tcp_repeat_ack(flow);
}

static void socket_ready(struct flow *flow, uint32_t events)
{
    struct tcp_state *tcp = &flow->tcp;
    if (events & (EPOLLIN | EPOLLHUP | EPOLLERR))
        tcp->readable = true;
    if (events & (EPOLLRDHUP | EPOLLPRI | EPOLLHUP | EPOLLERR))
        tcp->reads_to_end = true;
    if (events & EPOLLERR)
        tcp->socket_failed = true;
    else if (events & EPOLLOUT && tcp->awaiting_space && tcp->phase == TCP_OPEN)
        announce_space(flow);
    flow_wake(flow);
}

static void timed_out(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    unsigned most = tcp->socket_failed  ? RETRIES_BEFORE_RESET
                    : awaits_guest(tcp) ? RETRIES_MAX
                                        : KEEP_ALIVES_MAX;
    if (gate_congested(flow->sockets->gate)) {
        tcp_restart_timer(flow); /* a paused guest has not seen what we sent */
        return;
    }
    if (tcp->retries++ >= most) {
        reset_both_sides(flow);
        return;
    }
    if (tcp->phase == TCP_GREETING) {
        tcp_greet(flow);
    } else if (tcp->unacknowledged != tcp->highest &&
               (tcp->guest_window > 0 || (tcp->socket_ended && tcp->unacknowledged == tcp->end))) {
        gate_count(flow->sockets->gate, TCP_RETRANSMISSIONS);
        tcp->recovered_at = tcp->highest;
        tcp_rewind(flow);
        flow_wake(flow);
    } else {
        /* An old number draws the guest's window, or a reset if it has forgotten the flow. */
        send_segment(flow, (struct segment){.sequence = tcp->unacknowledged - 1});
    }
    tcp_restart_timer(flow);
}

static void answered(struct flow *flow, const struct gate_message *answer)
{
    if (answer->answer != ANSWER_YES) {
        reset_both_sides(flow);
        return;
    }
    flow->tcp.phase = TCP_GREETING;
    flow->tcp.has_peek_offset = answer->has_peek_offset;
    guard_begin(&flow->guard, &flow->sockets->hellos, answer->name);
    measure_window(flow);
    tcp_greet(flow);
    tcp_restart_timer(flow);
}

/* What the guest sent up to its FIN is complete, and still goes out. */
void tcp_abandon(struct flow *flow)
{
    flow_close(flow, !flow->tcp.guest_finished);
}

const struct flow_kind tcp_flow = {
    .answered = answered,
    .socket_ready = socket_ready,
    .work = work,
    .timed_out = timed_out,
    .abandon = tcp_abandon,
};
