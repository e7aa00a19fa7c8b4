/* A socket's bytes, on their way to the guest. They are only peeked at until it acknowledges. */
#include <errno.h>
#include <sys/socket.h>

#include "gate/uplink/tcp.h"
#include "gate/uplink/tcp_segment.h"

/* Begins `read_parts` with room for bytes that nobody wants. Returns how many parts that took. */
static size_t skip(struct sockets *sockets, size_t length)
{
    size_t count = 0;
    INVARIANT(length <= WINDOW_MAX);
    while (length > 0) {
        size_t step = MIN(length, sizeof sockets->scratch);
        sockets->read_parts[count++] = (struct iovec){sockets->scratch, step};
        length -= step;
    }
    return count;
}

static ssize_t receive(struct flow *flow, size_t part_count, int flags)
{
    struct msghdr message = {.msg_iov = flow->sockets->read_parts, .msg_iovlen = part_count};
    return recvmsg(flow->socket.fd, &message, flags | MSG_DONTWAIT);
}

bool tcp_discard_acknowledged(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    uint32_t target = fin_acknowledged(tcp) ? tcp->end : tcp->unacknowledged;
    while (tcp->discarded != target) {
        ssize_t count = receive(flow, skip(flow->sockets, target - tcp->discarded), MSG_TRUNC);
        if (count <= 0)
            return false;
        tcp->discarded += (uint32_t)count;
        flow->received += (size_t)count;
        /* When rereading, the end of the stream shows only once all before it is gone. */
        tcp->readable |= !tcp->has_peek_offset;
    }
    return true;
}

/* How many bytes a peek will give again before the first new one. */
static size_t seek(struct flow *flow)
{
    struct tcp_state *tcp = &flow->tcp;
    int offset = (int)(tcp->next - tcp->discarded);
    if (tcp->has_peek_offset && tcp->peek_offset_stale)
        tcp->has_peek_offset =
            setsockopt(flow->socket.fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) == 0;
    tcp->peek_offset_stale = false;
    return tcp->has_peek_offset ? 0 : (size_t)offset;
}

static uint32_t note_peeked(struct tcp_state *tcp, ssize_t count, size_t old, size_t wanted)
{
    if (count > (ssize_t)old) {
        /* More will bring a new event, so there is no need to ask and hear "not yet". */
        if ((size_t)count < old + wanted && !tcp->reads_to_end)
            tcp->readable = false;
        return (uint32_t)((size_t)count - old);
    }
    tcp->readable = false;
    if (count < 0 && errno != EAGAIN)
        tcp->socket_failed = true;
    if (count == 0 || (count < 0 && tcp->socket_failed)) {
        tcp->socket_ended = true;
        tcp->end = tcp->next;
    }
    return 0;
}

uint32_t tcp_peek(struct flow *flow, uint32_t wanted)
{
    size_t old = seek(flow), count = skip(flow->sockets, old);
    flow->sockets->read_parts[count++] = (struct iovec){segment_payload(flow->sockets), wanted};
    return note_peeked(&flow->tcp, receive(flow, count, MSG_PEEK), old, wanted);
}

bool tcp_peek_into_guest(struct flow *flow, struct loan *loan, uint32_t *length)
{
    size_t old = seek(flow), skipping = skip(flow->sockets, old);
    loan->parts = flow->sockets->read_parts + skipping;
    loan->part_count = SOCKET_PARTS_MAX - skipping;
    gate_borrow(flow->sockets->gate, loan);
    if (loan->length == 0)
        return false;
    ssize_t count = receive(flow, skipping + loan->part_count, MSG_PEEK);
    *length = note_peeked(&flow->tcp, count, old, loan->length);
    return true;
}
