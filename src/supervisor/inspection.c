#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/x509.h>

#include "jail/profiles_inspection.h"
#include "supervisor/inspection_state.h"

#define CERTIFICATES_MAX (16 * MIB)
#define STOP_PATIENCE_MS 250

static void end_passage(struct passage *passage, const struct inspection_message *closed)
{
    passage->state->passages[passage->id] = NULL;
    passage->state->passage_count--;
    dial_end(&passage->dial, closed->aborted, closed->sent, closed->received);
    free(passage);
}

static bool heard_from_courier(struct inspection_peer *peer,
                               const struct inspection_message *message)
{
    struct inspection_state *state = CONTAINER_OF(peer, struct inspection_state, courier);
    struct passage *passage = state->passages[message->id];
    if (!passage || message->type < INSPECTION_USED)
        return false;
    if (message->type != INSPECTION_CLOSED)
        return inspection_log_report(state, passage, message);
    end_passage(passage, message);
    return true;
}

/* Once it has met the guest, it has nothing more to say. */
static bool heard_from_inspector(struct inspection_peer *peer,
                                 const struct inspection_message *message)
{
    struct buffer *pem = &CONTAINER_OF(peer, struct inspection_state, inspector)->ca_pem;
    if (peer->is_ready || message->type != INSPECTION_CERTIFICATE || pem->length > MIB)
        return false;
    buffer_append(pem, message->text, strlen(message->text));
    buffer_text(pem);
    return true;
}

static void dialled(struct dial *dial, enum answer answer, const char *why)
{
    struct passage *passage = CONTAINER_OF(dial, struct passage, dial);
    int copy = answer == ANSWER_YES ? fcntl(dial->fd, F_DUPFD_CLOEXEC, 0) : -1;
    struct inspection_message message = {.type = copy >= 0 ? INSPECTION_UPSTREAM
                                                           : INSPECTION_UNREACHABLE,
                                         .id = passage->id,
                                         .denied = answer == ANSWER_DENIED};
    if (message.denied)
        text_format(message.text, sizeof message.text, "%s", why);
    else if (copy < 0)
        text_format(message.text, sizeof message.text, "cannot reach %s:%u: %s", dial->to.name,
                    dial->to.port, *why ? why : "the host is out of descriptors");
    peer_send(&passage->state->courier, &message, copy);
}

bool inspection_accept(struct inspection *inspection, int fd, const struct destination *to)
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
    *passage = (struct passage){.state = state, .id = message.id};
    state->passage_count++;
    text_format(message.name, sizeof message.name, "%s", to->name);
    peer_send(&state->courier, &message, take_fd(&couriers_end));
    peer_send(&state->inspector, &message, take_fd(&inspectors_end));
    message.type = INSPECTION_GUEST;
    peer_send(&state->inspector, &message, take_fd(&guest));
    dial_start(&passage->dial, state->dialer, to->name, to->port, dialled);
    return true;
}

bool inspection_covers(const struct inspection *inspection, const struct destination *to)
{
    const struct inspection_state *state = inspection->running;
    if (!state || !to->name || to->protocol != IPPROTO_TCP)
        return false;
    for (size_t i = 0; state->secrets_usable && i < state->secrets->host_count; i++)
        if (state->secrets->hosts[i].port == to->port &&
            text_equal(state->secrets->hosts[i].name, to->name))
            return true;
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
    policy_encode(policy, &encoded);
    peer_send_file(
        &state->courier,
        &(struct inspection_message){.type = INSPECTION_POLICY, .secrets_usable = secrets_usable},
        &encoded);
}

static void send_value(struct inspection_state *state, const struct secret *secret,
                       const char *value, uint64_t expires)
{
    struct inspection_message message = {.type = INSPECTION_VALUE, .expires = expires};
    memcpy(message.text, value, strlen(value));
    for (message.id = 0; message.id < state->secrets->host_count; message.id++)
        if (state->secrets->hosts[message.id].secret == secret)
            peer_send(&state->courier, &message, -1);
    explicit_bzero(&message, sizeof message);
}

static void deliver(struct minter *minter, const struct minted *minted)
{
    send_value(minter->context, minter->secret, minted ? minted->value : "",
               minted ? minted->expires : 0);
}

static void hand_over_secrets(struct inspection_state *state, struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct secret_host *host = &secrets->hosts[i];
        struct inspection_message message = {
            .type = INSPECTION_SECRET, .id = (uint16_t)i, .port = host->port};
        memcpy(message.name, host->name, sizeof message.name);
        memcpy(message.header, host->secret->header, sizeof message.header);
        memcpy(message.placeholder, host->secret->placeholder, sizeof message.placeholder);
        memcpy(message.text, host->secret->variable, sizeof host->secret->variable);
        peer_send(&state->courier, &message, -1);
    }
    for (size_t i = 0; i < secrets->count; i++) {
        INVARIANT(secrets->items[i]->value || secrets->items[i]->command);
        if (secrets->items[i]->value)
            send_value(state, secrets->items[i], secrets->items[i]->value, 0);
    }
    secrets_wipe_values(secrets);
    for (size_t i = 0; i < secrets->count; i++) {
        state->minters[i] = (struct minter){.secret = secrets->items[i],
                                            .loop = state->dialer->loop,
                                            .log = state->dialer->log,
                                            .deliver = deliver,
                                            .context = state};
        if (secrets->items[i]->command)
            minter_start(&state->minters[i]);
    }
}

static bool hand_over_systems_trust(struct inspection_state *state, struct error *error)
{
    const char *const bundles[] = {
        getenv(X509_get_default_cert_file_env()), X509_get_default_cert_file(),
        "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"};
    AUTO_BUFFER struct buffer pem = {0};
    size_t i = 0;
    while (i < COUNT_OF(bundles) && !(bundles[i] && path_exists(bundles[i])))
        i++;
    if (i < COUNT_OF(bundles) && !read_file(bundles[i], CERTIFICATES_MAX, &pem, error))
        return false;
    peer_send_file(&state->courier, &(struct inspection_message){.type = INSPECTION_TRUST}, &pem);
    return true;
}

static bool hand_over_users_trust(struct inspection_state *state, const char *path,
                                  struct error *error)
{
    AUTO_BUFFER struct buffer pem = {0};
    struct inspection_message message = {.type = INSPECTION_TRUST};
    if (!read_file(path, CERTIFICATES_MAX, &pem, error))
        return fail(error, "--upstream-ca: %s", error->text);
    text_format(
        message.text, sizeof message.text,
        "--upstream-ca: %s has no certificate in PEM form; `openssl x509 -inform der` converts one",
        path);
    peer_send_file(&state->courier, &message, &pem);
    return true;
}

/* A name constraint covers what is below the name too. */
static bool can_vouch_for(const struct inspection_state *state, const char *name)
{
    for (; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL)
        if (strings_sorted_contain(&state->names, name))
            return true;
    return false;
}

static bool add_name(struct inspection_state *state, const char *name, struct error *error)
{
    if (can_vouch_for(state, name))
        return true;
    strings_add(&state->names, name);
    strings_sort(&state->names);
    return state->names.count <= AUTHORITY_NAMES_MAX ||
           fail(error, "at most %d names can be inspected; join some under a wildcard",
                AUTHORITY_NAMES_MAX);
}

static bool hand_over_names(struct inspection_state *state, const struct policy *policy,
                            struct error *error)
{
    AUTO_BUFFER struct buffer lines = {0};
    for (size_t i = 0; i < state->secrets->host_count; i++)
        if (!add_name(state, state->secrets->hosts[i].name, error))
            return false;
    for (; policy; policy = policy->ceiling)
        for (size_t i = 0; i < policy->count; i++)
            if (rule_is_inspected(policy->rules[i]) &&
                !add_name(state, policy->rules[i]->name, error))
                return false;
    for (size_t i = 0; i < state->names.count; i++) {
        buffer_append(&lines, state->names.items[i], strlen(state->names.items[i]));
        buffer_append(&lines, "\n", 1);
    }
    peer_send_file(&state->inspector, &(struct inspection_message){.type = INSPECTION_NAMES},
                   &lines);
    return true;
}

bool inspection_start(struct inspection *inspection, struct dialer *dialer,
                      const struct policy *policy, struct secrets *secrets,
                      const char *upstream_ca_path, struct error *error)
{
    if (secrets->count == 0 && !policy_has_inspected_rules(policy))
        return true;
    struct inspection_state *state = inspection->running = allocate(1, sizeof *state);
    state->dialer = dialer;
    state->secrets = secrets;
    state->inspector =
        (struct inspection_peer){.profile = &jail_inspector, .heard = heard_from_inspector};
    state->courier =
        (struct inspection_peer){.profile = &jail_courier, .heard = heard_from_courier};
    if (!peer_start(&state->courier, dialer->loop, error))
        return false;
    hand_over_secrets(state, secrets);
    if (!peer_start(&state->inspector, dialer->loop, error) ||
        !hand_over_names(state, policy, error) ||
        (upstream_ca_path && !hand_over_users_trust(state, upstream_ca_path, error)))
        return false;
    inspection_set_policy(inspection, dialer->policy, false);
    peer_send(&state->courier, &(struct inspection_message){.type = INSPECTION_READY}, -1);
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
    return state->inspector.is_ready && state->courier.is_ready;
}

const char *inspection_ca_pem(const struct inspection *inspection)
{
    const struct inspection_state *state = inspection->running;
    return state && state->inspector.is_ready ? (const char *)buffer_bytes(&state->ca_pem) : NULL;
}

void inspection_await_cause(struct inspection *inspection)
{
    if (!inspection->running)
        return;
    peer_await_cause(&inspection->running->inspector);
    peer_await_cause(&inspection->running->courier);
}

bool inspection_broke_a_jail(const struct inspection *inspection)
{
    const struct inspection_state *state = inspection->running;
    return state && (helper_broke_its_jail(&state->inspector.helper) ||
                     helper_broke_its_jail(&state->courier.helper));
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
    peer_stop(&state->courier);
    for (size_t id = 0; id < COUNT_OF(state->passages); id++)
        if (state->passages[id])
            end_passage(state->passages[id], &(struct inspection_message){.aborted = true});
}

bool inspection_check(struct inspection *inspection, struct error *error)
{
    struct inspection_state *state = inspection->running;
    if (!state || state->has_ended)
        return true;
    bool is_well = peer_check(&state->courier, error) && peer_check(&state->inspector, error);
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
    for (uint64_t deadline = monotonic_ms() + STOP_PATIENCE_MS;
         state->passage_count > 0 && peer_await_news(&state->courier, deadline);)
        continue;
    inspection_end(inspection);
    inspection_log_totals(state);
    strings_free(&state->names);
    buffer_free(&state->ca_pem);
    free(state);
    inspection->running = NULL;
}
