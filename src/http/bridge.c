#include "http/bridge.h"

enum {
    ROUNDS_MAX = 32, /* before other connections have their turn */
    LINK_OUTPUT_HIGH = 64 * KIB,
    LINK_OUTPUT_MAX = MIB, /* only a sender that never reads its answers gets here */
    /* Streams that the peer does not read hold up its others only beyond these. */
    QUEUED_MAX = 16 * MIB,
    ALL_QUEUED_MAX = 64 * MIB,
    QUEUED_MAX_WHEN_SHORT = 128 * KIB,
    LINGER_MS = 30 * 1000,
};

static size_t all_queued;

static bool has_room(struct bridge *bridge)
{
    all_queued -= bridge->queued;
    all_queued += bridge->queued = bridge->endpoint ? bridge->endpoint->queued : 0;
    return bridge->outer.out.length < ENDPOINT_OUTPUT_HIGH &&
           bridge->link.out.length < LINK_OUTPUT_MAX &&
           bridge->queued < (all_queued < ALL_QUEUED_MAX ? QUEUED_MAX : QUEUED_MAX_WHEN_SHORT);
}

static bool serve_link(struct bridge *bridge)
{
    struct buffer *in = &bridge->link.in;
    bool moved = transport_read(&bridge->link);
    if (bridge->link.shut) {
        buffer_consume(in, in->length);
        return moved;
    }
    while (!bridge->is_broken &&
           (has_room(bridge) || (bridge->endpoint && bridge->endpoint->finished))) {
        struct http_message message;
        long size = http_message_decode(buffer_bytes(in), in->length, &message);
        if (size == 0 && bridge->link.ended && bridge->endpoint)
            bridge->endpoint->orphaned = true;
        if (size == 0)
            break;
        bool is_late = bridge->endpoint && bridge->endpoint->finished && bridge->role->is_server;
        bridge->is_broken = size < 0 || !(is_late || bridge->role->from_link(bridge, &message));
        buffer_consume(in, (size_t)MAX(size, 0));
        moved = true;
    }
    return moved;
}

static bool serve_peer(struct bridge *bridge)
{
    struct endpoint *endpoint = bridge->endpoint;
    struct transport *outer = &bridge->outer;
    bool moved = transport_read(outer);
    size_t unread = outer->in.length, unwritten = outer->out.length;
    endpoint->input_ended = outer->ended;
    endpoint->input_failed = outer->failed;
    endpoint->advance(endpoint, bridge->link.out.length < LINK_OUTPUT_HIGH);
    /* Closing with input unread would reset the connection, and the last reply with it. */
    if (endpoint->finished)
        buffer_consume(&outer->in, outer->in.length);
    moved |= outer->in.length != unread || outer->out.length != unwritten;
    outer->deaf |= endpoint->aborted && !bridge->role->is_server;
    moved |= transport_write(outer);
    return (endpoint->output_ended && transport_shut(outer, !endpoint->aborted)) || moved;
}

/* The courier shuts the link as soon as its server is done, and the inspector only once the guest
 * is. So the supervisor, which hears of the end from the courier, counts what both still hold. */
static bool shut_link(struct bridge *bridge)
{
    if (!bridge->endpoint || !bridge->endpoint->finished || !bridge->outer.shut)
        return false;
    if (!bridge->role->is_server || bridge->outer.ended)
        return transport_shut(&bridge->link, true);
    if (!timer_running(&bridge->linger))
        timer_start(bridge->loop, &bridge->linger, LINGER_MS);
    return false;
}

static void end(struct bridge *bridge, bool aborted)
{
    all_queued -= bridge->queued;
    timer_stop(&bridge->resume);
    timer_stop(&bridge->linger);
    if (bridge->endpoint)
        bridge->endpoint->free(bridge->endpoint);
    transport_close(&bridge->outer, bridge->loop);
    transport_close(&bridge->link, bridge->loop);
    bridge->role->ended(bridge, aborted);
}

static bool is_cut_off(const struct bridge *bridge)
{
    const struct transport *outer = &bridge->outer, *link = &bridge->link;
    return bridge->is_broken || (link->hung_up && !link->shut) ||
           (link->ended && !bridge->endpoint) ||
           (bridge->role->is_server && (outer->reset || outer->failed || outer->deaf));
}

static void pump(struct bridge *bridge)
{
    for (int round = 0; round < ROUNDS_MAX; round++) {
        bool moved = serve_link(bridge);
        if (!bridge->is_broken)
            moved |= bridge->endpoint ? serve_peer(bridge) : bridge->role->prepare(bridge);
        moved |= transport_write(&bridge->link);
        moved |= shut_link(bridge);
        if (is_cut_off(bridge) || (bridge->link.shut && bridge->link.ended)) {
            end(bridge,
                !bridge->endpoint || !bridge->endpoint->finished || bridge->endpoint->aborted);
            return;
        }
        if (!moved) {
            transport_rest(&bridge->outer);
            transport_rest(&bridge->link);
            return;
        }
    }
    bridge_wake(bridge);
}

static void outer_ready(struct watch *watch, uint32_t events)
{
    struct bridge *bridge = CONTAINER_OF(watch, struct bridge, outer.watch);
    transport_note(&bridge->outer, events);
    pump(bridge);
}

static void link_ready(struct watch *watch, uint32_t events)
{
    struct bridge *bridge = CONTAINER_OF(watch, struct bridge, link.watch);
    transport_note(&bridge->link, events);
    pump(bridge);
}

static void resume(struct timer *timer)
{
    pump(CONTAINER_OF(timer, struct bridge, resume));
}

static void stop_lingering(struct timer *timer)
{
    struct bridge *bridge = CONTAINER_OF(timer, struct bridge, linger);
    bridge->outer.ended = true;
    pump(bridge);
}

void bridge_open(struct bridge *bridge, const struct bridge_role *role, struct loop *loop, int link)
{
    *bridge = (struct bridge){
        .role = role, .loop = loop, .resume.fire = resume, .linger.fire = stop_lingering};
    transport_open(&bridge->link, loop, link, link_ready);
}

void bridge_attach(struct bridge *bridge, int outer)
{
    transport_open(&bridge->outer, bridge->loop, outer, outer_ready);
}

void bridge_speak(struct bridge *bridge, enum http_version version)
{
    const struct endpoint_setup setup = {bridge->role->is_server, &bridge->outer.in,
                                         &bridge->outer.out, bridge->role->from_peer, bridge};
    bridge->endpoint = endpoint_new(version, &setup);
}

void bridge_tell(struct bridge *bridge, struct http_message message)
{
    http_message_encode(&message, &bridge->link.out);
}

/* A timer that is due at once would run before the loop looks at anyone else. */
void bridge_wake(struct bridge *bridge)
{
    if (!timer_running(&bridge->resume))
        timer_start(bridge->loop, &bridge->resume, 1);
}
