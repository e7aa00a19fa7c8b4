#include "remote/splice.h"

#include "base/io.h"

enum {
    /* Closing with bytes unread resets a connection, which may cost the peer our last words. */
    LINGER_MS = 2000
};

static void note_events(struct watch *watch, uint32_t events)
{
    transport_note(CONTAINER_OF(watch, struct transport, watch), events);
}

static void only_wake(struct timer *timer)
{
    (void)timer;
}

void splice_prepare(struct transport *transport, struct loop *loop, int fd)
{
    INVARIANT(set_nonblocking(fd));
    transport_open(transport, loop, fd, note_events);
}

static bool pass(struct transport *from, struct transport *to)
{
    bool moved = transport_read(from);
    if (to->out.length == 0 && from->in.length > 0) {
        struct buffer empty = to->out;
        to->out = from->in;
        from->in = empty;
        moved = true;
    }
    moved |= transport_write(to);
    if (from->ended && from->in.length == 0)
        moved |= transport_shut(to, true);
    return moved;
}

/* It hears nothing more, and all that it said has been passed on. */
static bool is_gone(const struct transport *side, const struct transport *other)
{
    return (side->hung_up || side->deaf) && other->shut;
}

void splice_transports(struct loop *loop, struct transport *one, struct transport *other)
{
    struct timer linger = {.fire = only_wake};
    bool lingers = false;
    while (!(one->shut && other->shut) && (!lingers || timer_running(&linger))) {
        bool moved = pass(one, other);
        moved |= pass(other, one);
        if (!lingers && (is_gone(one, other) || is_gone(other, one))) {
            lingers = true;
            timer_start(loop, &linger, LINGER_MS);
        }
        loop_turn(loop, moved);
    }
    timer_stop(&linger);
    transport_close(one, loop);
    transport_close(other, loop);
}

void splice_sockets(struct loop *loop, int one, int other)
{
    struct transport ends[2];
    splice_prepare(&ends[0], loop, one);
    splice_prepare(&ends[1], loop, other);
    splice_transports(loop, &ends[0], &ends[1]);
}
