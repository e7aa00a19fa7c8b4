/* The guest's bytes, on their way into a flow's socket. */
#include <errno.h>
#include <unistd.h>

#include "gate/uplink/tcp.h"

static size_t note_written(struct flow *flow, ssize_t taken, size_t length)
{
    struct tcp_state *tcp = &flow->tcp;
    if (taken < 0 && errno != EAGAIN)
        tcp->socket_failed = tcp->readable = true;
    taken = MAX(taken, 0);
    flow->sent += (size_t)taken;
    if ((size_t)taken < length)
        tcp->refused_data = tcp->owes_ack = true;
    return (size_t)taken;
}

static size_t write_to_socket(struct flow *flow, const uint8_t *bytes, size_t length)
{
    return note_written(flow, write(flow->socket.fd, bytes, length), length);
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

void tcp_flush_batch(struct sockets *sockets)
{
    struct batch *batch = &sockets->batch;
    struct flow *flow = batch->flow;
    if (!flow)
        return;
    ssize_t taken = writev(flow->socket.fd, batch->parts, batch->count);
    flow->tcp.expected += (uint32_t)note_written(flow, taken, batch->length);
    batch->flow = NULL;
    batch->length = 0;
    batch->count = 0;
}

void tcp_write(struct flow *flow, const uint8_t *bytes, uint32_t length)
{
    struct batch *batch = &flow->sockets->batch;
    if (guard_active(&flow->guard)) {
        flow->tcp.expected += (uint32_t)write_guarded(flow, bytes, length);
        return;
    }
    if (batch->flow != flow)
        tcp_flush_batch(flow->sockets);
    batch->flow = flow;
    batch->length += length;
    batch->parts[batch->count++] = (struct iovec){(void *)bytes, length};
    gate_keep(flow->sockets->gate, bytes + length);
    if (batch->count == SOCKET_PARTS_MAX)
        tcp_flush_batch(flow->sockets);
}
