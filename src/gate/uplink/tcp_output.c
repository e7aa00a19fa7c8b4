/* What a flow's socket and its timer make the gate send to the guest. */
#include <errno.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "gate/uplink/tcp.h"
#include "gate/uplink/tcp_segment.h"

enum {
    WINDOW_MAX = 4 * MIB,
    /* Without SO_PEEK_OFF every peek copies all that is in flight again. */
    IN_FLIGHT_MAX_REREADING = 256 * KIB,
    SKIP_PARTS_MAX = WINDOW_MAX / BH_RECORD_MAX + 1,

    RETRY_FIRST_MS = 200,
    RETRY_LONGEST_MS = 30 * 1000,
    RETRIES_MAX = 12,
    RETRIES_BEFORE_RESET = 3, /* of data that the far side sent before it failed */
    KEEP_ALIVE_MS = 60 * 1000,
    KEEP_ALIVES_MAX = 4,
};

static void send_segment(struct flow *flow, uint32_t sequence, uint8_t flags, uint32_t length)
{
    struct tcp_state *tcp = &flow->tcp;
    uint32_t window = tcp->our_window >> (tcp->scaled ? WINDOW_SCALE : 0);
    segment_send(flow->sockets, &(struct segment){.key = flow->key,
                                                  .sequence = sequence,
                                                  .acknowledged = tcp->expected,
                                                  .flags = FLAG_ACK | flags,
                                                  .window = (uint16_t)MIN(window, UINT16_MAX),
                                                  .length = length,
                                                  .segment_size = tcp->segment_size});
    tcp->owes_ack = false;
}

void tcp_repeat_ack(struct flow *flow)
{
    send_segment(flow, flow->tcp.next, 0, 0);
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
    uint32_t largest = flow->sockets->gate->config.mtu - IP4_SIZE - TCP_SIZE;
    segment_send(flow->sockets,
                 &(struct segment){.key = flow->key,
                                   .sequence = tcp->highest - 1,
                                   .acknowledged = tcp->expected,
                                   .flags = FLAG_SYN | FLAG_ACK,
                                   .window = (uint16_t)MIN(tcp->our_window, UINT16_MAX),
                                   .segment_size = (uint16_t)largest,
                                   .has_scale = tcp->scaled,
                                   .scale = WINDOW_SCALE});
}

static void reset_both_sides(struct flow *flow)
{
    flow->tcp.our_window = 0;
    send_segment(flow, flow->tcp.phase == TCP_DIALING ? 0 : flow->tcp.highest, FLAG_RST, 0);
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

/* Reads past `skip` bytes, and then up to `wanted` into the segment being built. */
static ssize_t receive(struct flow *flow, size_t skip, size_t wanted, int flags)
{
    struct iovec parts[SKIP_PARTS_MAX + 1];
    struct msghdr message = {.msg_iov = parts};
    while (skip > 0) {
        size_t step = MIN(skip, sizeof flow->sockets->scratch);
        INVARIANT(message.msg_iovlen < SKIP_PARTS_MAX);
        parts[message.msg_iovlen++] = (struct iovec){flow->sockets->scratch, step};
        skip -= step;
    }
    parts[message.msg_iovlen++] = (struct iovec){segment_payload(flow->sockets), wanted};
    return recvmsg(flow->socket.fd, &message, flags | MSG_DONTWAIT);
}

static bool fin_acknowledged(const struct tcp_state *tcp)
{
    return tcp->socket_ended && tcp->unacknowledged == tcp->end + 1;
}

static bool discard_acknowledged(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    uint32_t target = fin_acknowledged(tcp) ? tcp->end : tcp->unacknowledged;
    while (tcp->discarded != target) {
        ssize_t count = receive(flow, target - tcp->discarded, 0, MSG_TRUNC);
        if (count <= 0)
            return false;
        tcp->discarded += (uint32_t)count;
        flow->received += (size_t)count;
        /* When rereading, the end of the stream shows only once all before it is gone. */
        tcp->readable |= !tcp->has_peek_offset;
    }
    return true;
}

/* The number of new bytes now at segment_payload(). Notes the end of the stream. */
static uint32_t peek(struct flow *flow, uint32_t wanted)
{
    struct tcp_state *tcp = &flow->tcp;
    int offset = (int)(tcp->next - tcp->discarded);
    if (tcp->has_peek_offset && tcp->peek_offset_stale)
        tcp->has_peek_offset =
            setsockopt(flow->socket.fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) == 0;
    tcp->peek_offset_stale = false;
    ssize_t skip = tcp->has_peek_offset ? 0 : offset;
    ssize_t count = receive(flow, (size_t)skip, wanted, MSG_PEEK);
    if (count > skip)
        return (uint32_t)(count - skip);
    tcp->readable = false;
    if (count < 0 && errno != EAGAIN)
        tcp->socket_failed = true;
    if (count == 0 || (count < 0 && tcp->socket_failed)) {
        tcp->socket_ended = true;
        tcp->end = tcp->next;
    }
    return 0;
}

/* How much the next frame may carry. */
static uint32_t room_for_payload(const struct flow *flow)
{
    const uint64_t large_frames = FEATURE(FEATURE_GUEST_CSUM) | FEATURE(FEATURE_GUEST_TSO4);
    const struct tcp_state *tcp = &flow->tcp;
    uint32_t in_flight = tcp->next - tcp->unacknowledged;
    uint32_t window =
        MIN(tcp->guest_window, tcp->has_peek_offset ? WINDOW_MAX : IN_FLIGHT_MAX_REREADING);
    uint32_t room = window - MIN(window, in_flight);
    INVARIANT(tcp->segment_size > 0);
    if (room < tcp->segment_size && in_flight > 0)
        return 0; /* an acknowledgement is coming, with a window worth a frame */
    if ((flow->sockets->gate->link->features & large_frames) != large_frames)
        return MIN(room, tcp->segment_size);
    return MIN(room, (uint32_t)TCP_PAYLOAD_MAX / tcp->segment_size * tcp->segment_size);
}

static void send_next(struct flow *flow, uint8_t flags, uint32_t length)
{
    struct tcp_state *tcp = &flow->tcp;
    bool was_idle = tcp->unacknowledged == tcp->highest;
    send_segment(flow, tcp->next, flags, length);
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
        send_next(flow, FLAG_PSH, ALERT_SIZE);
    }
    reset_both_sides(flow);
}

/* One frame a turn, so that a bulk flow holds no other up. */
static void send_from_socket(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    bool has_data = tcp->socket_ended ? sequence_before(tcp->next, tcp->end) : tcp->readable;
    uint32_t room = has_data ? room_for_payload(flow) : 0;
    uint32_t length = room ? peek(flow, room) : 0;
    if (length > 0) {
        if (flow->guard.watching)
            show_to_guard(flow, length);
        send_next(flow, FLAG_PSH, length);
        flow_wake(flow);
    } else if (tcp->socket_ended && tcp->next == tcp->end && !tcp->socket_failed) {
        send_next(flow, FLAG_FIN, 0);
    }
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
    if (!discard_acknowledged(flow)) {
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
        send_segment(flow, tcp->unacknowledged - 1, 0, 0);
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
