#include "supervisor/network.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>

#include "jail/launch.h"
#include "supervisor/counter_report.h"

enum {
    MESSAGES_PER_TURN = 64,
    FDS_FOR_OTHER_USES = 128,
    STOP_PATIENCE_MS = 2000,
    /* Above all that an honest gate can have asked for, with flows that it has since closed. */
    OUTBOX_MAX = 4 * (FLOWS_MAX + LOOKUPS_MAX),
};

struct outgoing {
    uint8_t bytes[32 + NAME_SIZE];
    uint32_t length;
    bool
        has_socket; /* of the flow `id`; looked up when it is sent, since the flow may have ended */
    uint32_t id;
    int own_fd;
};

static void send_waiting(struct network *network)
{
    while (network->outbox.length > 0) {
        struct outgoing next;
        memcpy(&next, buffer_bytes(&network->outbox), sizeof next);
        int fd = next.has_socket ? dialer_socket(&network->dialer, next.id) : next.own_fd;
        if ((fd >= 0 || !next.has_socket) &&
            !send_with_fd(network->control.fd, next.bytes, next.length, fd) &&
            (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS))
            break;
        close_fd(&next.own_fd);
        buffer_consume(&network->outbox, sizeof next);
    }
    if (network->control.fd >= 0)
        watch_set(network->loop, &network->control,
                  EPOLLIN | (network->outbox.length ? EPOLLOUT : 0));
}

static void enqueue(struct network *network, const struct gate_message *message, bool has_socket,
                    int own_fd)
{
    uint8_t bytes[GATE_MESSAGE_MAX];
    struct outgoing outgoing = {.has_socket = has_socket, .id = message->id, .own_fd = own_fd};
    outgoing.length = (uint32_t)gate_message_encode(message, bytes);
    INVARIANT(outgoing.length <= sizeof outgoing.bytes);
    memcpy(outgoing.bytes, bytes, outgoing.length);
    buffer_append(&network->outbox, &outgoing, sizeof outgoing);
    network->violated |= network->outbox.length > OUTBOX_MAX * sizeof outgoing;
    send_waiting(network);
}

static void pass_answer(struct dialer *dialer, const struct gate_message *answer, int fd)
{
    enqueue(CONTAINER_OF(dialer, struct network, dialer), answer, fd >= 0, -1);
}

static bool take_message(struct network *network, const struct gate_message *message)
{
    network->messages_heard++;
    switch (message->type) {
    case GATE_READY:
        network->ready = true;
        return true;
    case GATE_LOOKUP:
        return dialer_look_up(&network->dialer, message);
    case GATE_DIAL:
        return dialer_dial(&network->dialer, message);
    case GATE_CLOSE:
        return dialer_hang_up(&network->dialer, message);
    case GATE_COUNTERS:
        return counters_update(&network->counters, &message->counters, network->dialer.log);
    case GATE_SAMPLE:
        return ++network->samples <= SAMPLES_MAX;
    case GATE_LINK_ENDED:
        network->has_link = false;
        return true;
    default:
        return false;
    }
}

static void control_ready(struct watch *watch, uint32_t events)
{
    struct network *network = CONTAINER_OF(watch, struct network, control);
    if (events & EPOLLOUT)
        send_waiting(network);
    for (int i = 0; i < MESSAGES_PER_TURN && !network->violated; i++) {
        struct gate_message message;
        enum arrival arrival = gate_message_receive(watch->fd, &message, NULL);
        if (arrival == PEER_GONE)
            watch_close(network->loop, watch);
        if (arrival == PEER_GONE || arrival == NOTHING_YET)
            return;
        network->violated |= arrival == MALFORMED || !take_message(network, &message);
    }
}

/* Every flow takes a descriptor here and one in the gate, which inherits the limit. */
static uint32_t flows_that_fit(void)
{
    struct rlimit files;
    INVARIANT(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    return (uint32_t)MIN(MAX(files.rlim_max, FDS_FOR_OTHER_USES + 1) - FDS_FOR_OTHER_USES,
                         FLOWS_MAX);
}

bool network_start(struct network *network, struct loop *loop, struct gate_config config, int tap,
                   const struct policy *policy, struct event_log *log, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int gates_end = -1, errors = -1, unsent_tap = tap;
    network->loop = loop;
    network->control = (struct watch){.fd = -1, .ready = control_ready};
    network->dialer.answer = pass_answer;
    uint32_t fitting = flows_that_fit();
    config.max_flows = config.max_flows ? MIN(config.max_flows, fitting) : fitting;
    if (!dialer_open(&network->dialer, loop, policy, log, error) ||
        !launch_own(&launch, "bulkhead-gate", &jail_gate, error) ||
        (errors = helper_prepare(&network->gate, loop, error)) < 0)
        return false;
    if (!make_socket_pair(SOCK_SEQPACKET, &network->control.fd, &gates_end))
        return fail_errno(error, "cannot make a socket pair");
    enqueue(network, &(struct gate_message){.type = GATE_CONFIGURE, .config = config}, false,
            take_fd(&unsent_tap));
    const int fds[] = {-1, -1, errors, [GATE_CONTROL_FD] = gates_end};
    return child_spawn(launch_ready(&launch, fds, COUNT_OF(fds)), &network->gate.child, error) &&
           helper_watch(&network->gate, error);
}

void network_attach(struct network *network, int fd)
{
    INVARIANT(!network->has_link && set_nonblocking(fd));
    network->has_link = true;
    enqueue(network, &(struct gate_message){.type = GATE_LINK}, false, fd);
}

void network_set_up_tap(struct network *network, const struct tap_setup *setup)
{
    network->ready = false;
    enqueue(network, &(struct gate_message){.type = GATE_SET_UP_TAP, .tap = *setup}, false, -1);
}

bool network_check(struct network *network, struct error *error)
{
    const struct event_log *log = network->dialer.log;
    bool gate_gone = network->gate.ended || network->control.fd < 0;
    if (!gate_gone && !network->violated && !log->failed)
        return true;
    dialer_abort_all(&network->dialer);
    helper_stop(&network->gate, gate_gone ? 100 : 0);
    if (network->violated)
        return fail(error, "the gate sent an invalid message, so it was stopped");
    if (gate_gone)
        return helper_explain(&network->gate, "the gate stopped", error);
    return fail(error, "%s", log->failure.text);
}

void network_stop(struct network *network)
{
    if (!network->loop)
        return;
    uint64_t deadline = monotonic_ms() + STOP_PATIENCE_MS;
    shutdown(network->control.fd, SHUT_WR);
    while (network->control.fd >= 0 && !network->violated && monotonic_ms() < deadline) {
        poll(&(struct pollfd){.fd = network->control.fd, .events = POLLIN}, 1, 100);
        control_ready(&network->control, EPOLLIN);
    }
    helper_stop(&network->gate, 0);
    watch_close(network->loop, &network->control);
    dialer_abort_all(&network->dialer);
}

void network_free(struct network *network)
{
    network_stop(network);
    if (network->loop)
        send_waiting(network); /* which now only closes what never went */
    buffer_free(&network->outbox);
    dialer_close(&network->dialer);
}
