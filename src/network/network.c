#include "network/network.h"

#include <poll.h>

#include "jail/launch.h"
#include "network/counter_report.h"
#include "policy/file.h"

enum {
    MESSAGES_PER_TURN = 64,
    UNSENT_TIMEOUT_MS = 500,
    STOP_TIMEOUT_MS = 2000,
    EXIT_TIMEOUT_MS = 100,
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
        int fd = next.has_socket ? flows_socket(&network->flows, next.id) : next.own_fd;
        if ((fd >= 0 || !next.has_socket) &&
            !packet_offer(network->control.fd, next.bytes, next.length, fd))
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

static void pass_answer(struct flows *flows, const struct gate_message *answer, int fd)
{
    bool is_of_flow = answer->type == GATE_DIAL_ANSWER;
    enqueue(CONTAINER_OF(flows, struct network, flows), answer, is_of_flow && fd >= 0,
            is_of_flow ? -1 : fd);
}

static bool take_message(struct network *network, const struct gate_message *message)
{
    network->messages_heard++;
    switch (message->type) {
    case GATE_READY:
        network->gate_ready = true;
        return true;
    case GATE_LOOKUP:
        return flows_look_up(&network->flows, message);
    case GATE_DIAL:
        return flows_dial(&network->flows, message);
    case GATE_CLOSE:
        return flows_hang_up(&network->flows, message);
    case GATE_KEEP_ALIVE:
        return flows_keep_alive(&network->flows, message);
    case GATE_COUNTERS:
        return counters_update(&network->counters, &message->counters, network->dialer.log);
    case GATE_SAMPLE:
        return samples_add(&network->samples, &message->sample, network->dialer.log);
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

static bool is_inspected(struct flows *flows, const struct destination *to)
{
    return inspection_covers(&CONTAINER_OF(flows, struct network, flows)->inspection, to);
}

static bool inspect(struct flows *flows, int fd, struct dial *dial)
{
    return inspection_accept(&CONTAINER_OF(flows, struct network, flows)->inspection, fd, &dial->to,
                             dial);
}

static bool start_inspection(struct network *network, struct access *access, struct error *error)
{
    const struct grants *grants = &network->grants;
    if (!inspection_start(&network->inspection, &network->dialer, &grants->current,
                          &access->secrets, access->upstream_ca, &access->authority, error))
        return false;
    inspection_set_policy(&network->inspection, &grants->current, !grants->in_setup);
    return true;
}

static void policy_changed(struct grants *grants, const struct policy *ended)
{
    struct network *network = CONTAINER_OF(grants, struct network, grants);
    bool setup_ended = ended == &grants->access->setup_policy;
    inspection_set_policy(&network->inspection, &grants->current, !grants->in_setup);
    if (setup_ended)
        dialer_cut_all(&network->dialer);
    else
        dialer_judge_again(&network->dialer, ended);
    if (ended && !setup_ended)
        event_log_write(network->dialer.log, "grant-ended",
                        json_pack("{so}", "rules", rules_json(ended, false)));
}

/* The guest's CA was made at the start, and cannot vouch for a name that came later. */
static bool check_grant(struct network *network, const struct rule *rule, struct error *error)
{
    const struct destination to = {.name = rule->kind == RULE_NAME ? rule->name : NULL,
                                   .protocol = rule->tcp ? IPPROTO_TCP : IPPROTO_UDP,
                                   .port = rule->ports[0].first};
    struct verdict verdict =
        to.name ? policy_judge(&network->grants.current, &to) : (struct verdict){0};
    if (verdict.decision != ALLOWED && !verdict_can_be_allowed(verdict)) {
        verdict_explain(verdict, &to, NULL, NULL, error);
        return fail(error, "that would stay %s", error->text);
    }
    bool has_one_port = rule->port_count == 1 && rule->ports[0].last == to.port;
    return !rule_is_inspected(rule) ||
           (to.name && has_one_port && is_inspected(&network->flows, &to)) ||
           fail(error, "methods and paths can be granted only for a name and port that the "
                       "sandbox has inspected from its start; allow the whole host, or start anew");
}

bool network_grant(struct network *network, const char *rule, uint64_t duration_ms,
                   struct error *error)
{
    AUTO_POLICY struct policy rules = {0};
    if (!policy_add(&rules, rule, false, "bulkhead allow", error) ||
        (rules.count == 1 && !check_grant(network, rules.rules[0], error)))
        return false;
    json_t *fields = json_pack("{so so}", "rules", rules_json(&rules, false), "for_ms",
                               duration_ms ? json_integer((json_int_t)duration_ms) : json_null());
    if (!grants_add(&network->grants, &rules, duration_ms, error)) {
        json_decref(fields);
        return false;
    }
    return event_log_write(network->dialer.log, "grant", fields) ||
           fail(error, "%s", network->dialer.log->failure.text);
}

void network_seal(struct network *network)
{
    if (!network->loop)
        return;
    network->dialer.sealed = true;
    child_freeze(&network->gate.child); /* a tap has no flows to cut */
    dialer_cut_all(&network->dialer);
    inspection_end(&network->inspection);
}

void network_unseal(struct network *network)
{
    network->dialer.sealed = false;
    child_thaw(&network->gate.child);
}

bool network_start(struct network *network, struct loop *loop, struct network_plan plan,
                   struct event_log *log, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int gates_end = -1, errors = -1, unsent_tap = plan.tap;
    struct gate_config config = plan.config;
    network->loop = loop;
    network->control = (struct watch){.fd = -1, .ready = control_ready};
    network->samples.directory = plan.directory;
    network->flows.dialer = &network->dialer;
    network->flows.answer = pass_answer;
    network->flows.is_inspected = is_inspected;
    network->flows.inspect = inspect;
    network->grants.changed = policy_changed;
    grants_open(&network->grants, loop, plan.access, plan.has_setup);
    if (!dialer_open(&network->dialer, loop, &network->grants.current, &plan.access->proxy,
                     config.max_flows, log, error) ||
        !start_inspection(network, plan.access, error) ||
        !launch_own(&launch, "bulkhead-gate", &jail_gate, error) ||
        (errors = helper_prepare(&network->gate, loop, error)) < 0)
        return false;
    if (!make_socket_pair(SOCK_SEQPACKET, &network->control.fd, &gates_end))
        return fail_errno(error, "cannot make a socket pair");
    config.has_no_stand_ins6 = plan.access->name_range.bits > 0;
    if (plan.access->name_range.bits > 0)
        network->dialer.hosts.range = plan.access->name_range;
    hosts_recall(&network->dialer.hosts, buffer_text(&plan.access->known_names));
    config.max_flows = network->dialer.budget.sockets_max;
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
    network->ready = network->gate_ready = false;
    enqueue(network, &(struct gate_message){.type = GATE_SET_UP_TAP, .tap = *setup}, false, -1);
}

void network_await_cause(struct network *network)
{
    if (network->control.fd < 0)
        helper_stop(&network->gate, EXIT_TIMEOUT_MS);
    inspection_await_cause(&network->inspection);
}

bool network_broke_a_jail(const struct network *network)
{
    return helper_broke_its_jail(&network->gate) || inspection_broke_a_jail(&network->inspection);
}

bool network_check(struct network *network, struct error *error)
{
    const struct event_log *log = network->dialer.log;
    bool gate_gone = network->gate.ended || network->control.fd < 0;
    bool inspects_well = inspection_check(&network->inspection, error);
    network->ready = network->gate_ready && inspection_is_ready(&network->inspection);
    if (inspects_well && !gate_gone && !network->violated && !log->failed)
        return true;
    flows_abort_all(&network->flows);
    inspection_end(&network->inspection);
    dialer_cut_all(&network->dialer);
    helper_stop(&network->gate, 0);
    if (!inspects_well)
        return false;
    if (network->violated)
        return fail(error, "the gate sent an invalid message, so it was stopped");
    if (gate_gone)
        return helper_explain(&network->gate, "the gate stopped", error);
    return fail(error, "%s", log->failure.text);
}

void network_stop(struct network *network, enum network_end end)
{
    if (!network->dialer.loop)
        return;
    uint64_t deadline = monotonic_ms() + (network->dialer.sealed ? 0 : STOP_TIMEOUT_MS);
    shutdown(network->control.fd, SHUT_WR);
    while (network->control.fd >= 0 && !network->violated && monotonic_ms() < deadline) {
        poll(&(struct pollfd){.fd = network->control.fd, .events = POLLIN}, 1, 100);
        control_ready(&network->control, EPOLLIN);
    }
    helper_stop(&network->gate, 0);
    watch_close(network->loop, &network->control);
    flows_abort_all(&network->flows);
    inspection_stop(&network->inspection);
    /* The kernel would go on beyond a grant's end. */
    if (end == NETWORK_FINISHED && !grants_will_end(&network->grants))
        unsent_leave_to_kernel(&network->dialer.unsent);
    unsent_await(&network->dialer.unsent, UNSENT_TIMEOUT_MS);
    dialer_cut_all(&network->dialer);
}

void network_free(struct network *network)
{
    network_stop(network, NETWORK_CUT);
    if (network->loop)
        send_waiting(network); /* which now only closes what never went */
    buffer_free(&network->outbox);
    dialer_close(&network->dialer);
    grants_close(&network->grants);
}
