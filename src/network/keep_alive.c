#include "network/keep_alive.h"

enum {
    FIRST_LOOK_MS = 5,
    PATIENCE_MS = 30 * 1000
};

/* NULL if an inspected flow has no server just now; the inspector tells the guest of that. */
static const struct host_socket *socket_to_server(const struct dial *dial)
{
    if (dial->purpose == DIAL_INSPECTED)
        dial = dial->other_half;
    return dial && dial->socket.fd >= 0 ? &dial->socket : NULL;
}

/* No event says that a probe was answered. Each look waits as long again as all before it. */
static void look(struct timer *timer)
{
    struct keep_alive *keep_alive = CONTAINER_OF(timer, struct keep_alive, timer);
    struct loop *loop = keep_alive->dial->dialer->loop;
    const struct host_socket *socket = socket_to_server(keep_alive->dial);
    uint64_t waited = loop->now - keep_alive->asked_at;
    if (!socket || host_socket_probe_is_answered(socket, waited))
        keep_alive->answered(keep_alive);
    else if (waited < PATIENCE_MS)
        timer_start(loop, timer, MAX(waited, FIRST_LOOK_MS));
}

void keep_alive_ask(struct keep_alive *keep_alive)
{
    const struct host_socket *socket = socket_to_server(keep_alive->dial);
    struct loop *loop = keep_alive->dial->dialer->loop;
    /* On a slow path the answer to the last one may have come since the last look. */
    bool was_answered = timer_running(&keep_alive->timer) && socket &&
                        host_socket_probe_is_answered(socket, loop->now - keep_alive->asked_at);
    keep_alive_stop(keep_alive);
    if (was_answered) {
        keep_alive->answered(keep_alive);
        return;
    }
    if (socket)
        host_socket_probe(socket);
    keep_alive->asked_at = loop->now;
    keep_alive->timer.fire = look;
    timer_start(loop, &keep_alive->timer, FIRST_LOOK_MS);
}

void keep_alive_stop(struct keep_alive *keep_alive)
{
    timer_stop(&keep_alive->timer);
}
