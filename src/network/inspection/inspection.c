#include <fcntl.h>
#include <netinet/tcp.h>

#include "jail/profiles_inspection.h"
#include "network/inspection/state.h"

#define STOP_TIMEOUT_MS 250

static void end_passage(struct passage *passage, const struct flow_report *report)
{
    passage->state->passages[passage->id] = NULL;
    passage->state->passage_count--;
    dial_end(&passage->dial, report);
    free(passage);
}

static bool heard_from_courier(struct inspection_peer *peer,
                               const struct inspection_message *message)
{
    struct courier_peer *courier = CONTAINER_OF(peer, struct courier_peer, peer);
    struct inspection_state *state = courier->state;
    struct passage *passage = state->passages[message->id];
    if (!passage || passage->courier != courier || message->type < INSPECTION_USED)
        return false;
    if (message->type != INSPECTION_CLOSED)
        return inspection_log_report(state, passage, message);
    end_passage(passage, &(struct flow_report){message->aborted, message->sent, message->received});
    return true;
}

/* Once it has met the guest, it has nothing more to say. */
static bool heard_from_inspector(struct inspection_peer *peer,
                                 const struct inspection_message *message)
{
    struct inspection_state *state = CONTAINER_OF(peer, struct inspection_state, inspector);
    bool is_key = message->type == INSPECTION_KEY;
    struct buffer *pem = is_key ? &state->ca_key : &state->ca_pem;
    if (peer->is_ready || (!is_key && message->type != INSPECTION_CERTIFICATE) || pem->length > MIB)
        return false;
    buffer_append(pem, message->text, strlen(message->text));
    buffer_text(pem);
    return true;
}

static void dialled(struct dial *dial, enum answer answer, const char *why)
{
    struct passage *passage = CONTAINER_OF(dial, struct passage, dial);
    int copy = answer == ANSWER_YES ? fcntl(dial->socket.fd, F_DUPFD_CLOEXEC, 0) : -1;
    struct inspection_message message = {.type = copy >= 0 ? INSPECTION_UPSTREAM
                                                           : INSPECTION_UNREACHABLE,
                                         .id = passage->id,
                                         .denied = answer == ANSWER_DENIED};
    message.has_address = dial->to.address != NULL;
    message.address_is_hosts_own = dial->to.address_is_hosts_own;
    memcpy(message.address, dial->address.bytes, sizeof message.address);
    if (message.denied)
        text_format(message.text, sizeof message.text, "%s", why);
    else if (copy < 0)
        text_format(message.text, sizeof message.text, "cannot reach %s:%u: %s", dial->to.name,
                    dial->to.port, *why ? why : "the host is out of descriptors");
    peer_send(&passage->courier->peer, &message, copy);
}

static struct courier_peer *serving_courier(struct inspection_state *state)
{
    return state->has_setup_courier ? &state->setup_courier : &state->courier;
}

static bool start_courier(struct inspection_state *state, struct courier_peer *courier,
                          struct error *error)
{
    *courier =
        (struct courier_peer){{.profile = &jail_courier, .heard = heard_from_courier}, state};
    return peer_start(&courier->peer, state->dialer->loop, error);
}

static void end_courier(struct courier_peer *courier)
{
    struct inspection_state *state = courier->state;
    peer_stop(&courier->peer);
    for (size_t id = 0; state && id < COUNT_OF(state->passages); id++)
        if (state->passages[id] && state->passages[id]->courier == courier)
            end_passage(state->passages[id], NULL);
}

static void end_setups_secrets(struct inspection_state *state)
{
    if (!state->has_setup_courier)
        return;
    state->has_setup_courier = false;
    for (size_t i = 0; i < state->secrets->count; i++)
        if (!state->secrets->items[i]->is_for_command)
            minter_stop(&state->minters[i]);
    end_courier(&state->setup_courier);
}

bool inspection_accept(struct inspection *inspection, int fd, const struct destination *to,
                       struct dial *guests)
{
    struct inspection_state *state = inspection->running;
    AUTO_CLOSE int guest = fd, inspectors_end = -1, couriers_end = -1;
    struct inspection_message message = {.type = INSPECTION_LINK, .port = to->port};
    while (state && message.id < INSPECTED_CONNECTIONS_MAX && state->passages[message.id])
        message.id++;
    if (!state || state->has_ended || !to->name || message.id == INSPECTED_CONNECTIONS_MAX ||
        !set_nonblocking(guest) ||
        !make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &inspectors_end, &couriers_end))
        return false;
    setsockopt(guest, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct passage *passage = state->passages[message.id] = allocate(1, sizeof *passage);
    *passage =
        (struct passage){.state = state, .courier = serving_courier(state), .id = message.id};
    state->passage_count++;
    text_format(message.name, sizeof message.name, "%s", to->name);
    peer_send(&passage->courier->peer, &message, take_fd(&couriers_end));
    peer_send(&state->inspector, &message, take_fd(&inspectors_end));
    message.type = INSPECTION_GUEST;
    peer_send(&state->inspector, &message, take_fd(&guest));
    dial_start(&passage->dial, state->dialer, to->name, to->port, guests, dialled);
    return true;
}

bool inspection_covers(const struct inspection *inspection, const struct destination *to)
{
    const struct inspection_state *state = inspection->running;
    if (!state || !to->name || to->protocol != IPPROTO_TCP)
        return false;
    for (size_t i = 0; i < state->secrets->host_count; i++) {
        const struct secret_host *host = &state->secrets->hosts[i];
        if (host->is_for_setup != state->secrets_usable && host->port == to->port &&
            text_equal(host->name, to->name))
            return true;
    }
    return policy_inspects(state->policy, to);
}

void inspection_set_policy(struct inspection *inspection, const struct policy *policy,
                           bool secrets_usable)
{
    struct inspection_state *state = inspection->running;
    AUTO_BUFFER struct buffer encoded = {0};
    if (!state)
        return;
    state->policy = policy;
    state->secrets_usable = secrets_usable;
    if (state->has_ended)
        return;
    if (secrets_usable)
        end_setups_secrets(state);
    policy_encode(policy, &encoded);
    tell_couriers(
        state,
        &(struct inspection_message){.type = INSPECTION_POLICY, .secrets_usable = secrets_usable},
        &encoded);
}

bool inspection_start(struct inspection *inspection, struct dialer *dialer,
                      const struct policy *policy, struct secrets *secrets,
                      const char *upstream_ca_path, const struct buffer *earlier_authority,
                      struct error *error)
{
    if (secrets->count == 0 && !policy_has_inspected_rules(policy))
        return true;
    struct inspection_state *state = inspection->running = allocate(1, sizeof *state);
    state->dialer = dialer;
    state->secrets = secrets;
    state->imposed_values.fd = -1;
    state->inspector =
        (struct inspection_peer){.profile = &jail_inspector, .heard = heard_from_inspector};
    state->has_setup_courier = secrets_are_for_setup(secrets);
    if (!start_courier(state, &state->courier, error) ||
        (state->has_setup_courier && !start_courier(state, &state->setup_courier, error)))
        return false;
    hand_over_secrets(state);
    if (!peer_start(&state->inspector, dialer->loop, error))
        return false;
    if (earlier_authority->length > 0)
        peer_send_file(&state->inspector,
                       &(struct inspection_message){.type = INSPECTION_AUTHORITY},
                       earlier_authority);
    if (!hand_over_names(state, policy, error) ||
        (upstream_ca_path && !hand_over_users_trust(state, upstream_ca_path, error)))
        return false;
    inspection_set_policy(inspection, dialer->policy, false);
    tell_couriers(state, &(struct inspection_message){.type = INSPECTION_READY}, NULL);
    /* These take long to parse, and only a first connection need wait for that. */
    return hand_over_systems_trust(state, error);
}

bool inspection_is_ready(const struct inspection *inspection)
{
    const struct inspection_state *state = inspection->running;
    if (!state || state->has_ended)
        return true;
    for (size_t i = 0; i < state->secrets->count; i++)
        if (state->secrets->items[i]->command && state->minters[i].successes == 0)
            return false;
    return state->inspector.is_ready && state->courier.peer.is_ready &&
           (!state->has_setup_courier || state->setup_courier.peer.is_ready);
}

const char *inspection_ca_pem(const struct inspection *inspection)
{
    const struct inspection_state *state = inspection->running;
    return state && state->inspector.is_ready ? (const char *)buffer_bytes(&state->ca_pem) : NULL;
}

bool inspection_format_authority(const struct inspection *inspection, struct buffer *out)
{
    const struct inspection_state *state = inspection->running;
    if (!inspection_ca_pem(inspection))
        return false;
    buffer_append(out, buffer_bytes(&state->ca_key), state->ca_key.length);
    buffer_append(out, buffer_bytes(&state->ca_pem), state->ca_pem.length);
    return true;
}

void inspection_await_cause(struct inspection *inspection)
{
    if (!inspection->running)
        return;
    peer_await_cause(&inspection->running->inspector);
    peer_await_cause(&inspection->running->courier.peer);
    if (inspection->running->has_setup_courier)
        peer_await_cause(&inspection->running->setup_courier.peer);
}

bool inspection_broke_a_jail(const struct inspection *inspection)
{
    const struct inspection_state *state = inspection->running;
    return state && (helper_broke_its_jail(&state->inspector.helper) ||
                     helper_broke_its_jail(&state->courier.peer.helper) ||
                     helper_broke_its_jail(&state->setup_courier.peer.helper));
}

void inspection_end(struct inspection *inspection)
{
    struct inspection_state *state = inspection->running;
    if (!state || state->has_ended)
        return;
    state->has_ended = true;
    for (size_t i = 0; i < COUNT_OF(state->minters); i++)
        minter_stop(&state->minters[i]);
    peer_stop(&state->inspector);
    end_setups_secrets(state);
    end_courier(&state->courier);
}

bool inspection_check(struct inspection *inspection, struct error *error)
{
    struct inspection_state *state = inspection->running;
    if (!state || state->has_ended)
        return true;
    bool is_well = peer_check(&state->courier.peer, error) &&
                   peer_check(&state->inspector, error) &&
                   (!state->has_setup_courier || peer_check(&state->setup_courier.peer, error));
    for (size_t i = 0; is_well && i < state->secrets->count; i++) {
        minter_check(&state->minters[i]);
        is_well = !state->minters[i].gave_up || fail(error, "%s", state->minters[i].failure.text);
    }
    if (!is_well)
        inspection_end(inspection);
    return is_well;
}

void inspection_stop(struct inspection *inspection)
{
    struct inspection_state *state = inspection->running;
    if (!state)
        return;
    /* The guest may have sent its last words without waiting for an answer. */
    for (uint64_t deadline = monotonic_ms() + STOP_TIMEOUT_MS;
         state->passage_count > 0 && peer_await_news(&serving_courier(state)->peer, deadline);)
        continue;
    inspection_end(inspection);
    inspection_log_totals(state);
    watch_close(state->dialer->loop, &state->imposed_values);
    strings_free(&state->names);
    buffer_free(&state->ca_pem);
    buffer_free(&state->ca_key);
    free(state);
    inspection->running = NULL;
}
