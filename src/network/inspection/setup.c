/* What the inspector and the courier are given before they meet a guest. */
#include "network/inspection/secret_headers.h"
#include "network/inspection/state.h"
#include "network/inspection/trust.h"
#include "wire/public_prefix.h"

#define CERTIFICATES_MAX (16 * MIB)

void tell_couriers(struct inspection_state *state, const struct inspection_message *message,
                   const struct buffer *file_if_any)
{
    struct inspection_peer *peers[] = {&state->courier.peer, &state->setup_courier.peer};
    for (size_t i = 0; i < (state->has_setup_courier ? 2 : 1); i++) {
        if (file_if_any)
            peer_send_file(peers[i], message, file_if_any);
        else
            peer_send(peers[i], message, -1);
    }
}

void hand_over_value(struct inspection_state *state, const struct secret *secret, const char *value,
                     uint64_t expires)
{
    struct inspection_message message = {.type = INSPECTION_VALUE, .expires = expires};
    memcpy(message.text, value, strlen(value));
    for (message.id = 0; message.id < state->secrets->host_count; message.id++) {
        const struct secret_host *host = &state->secrets->hosts[message.id];
        if (host->secret == secret && !host->is_for_setup)
            peer_send(&state->courier.peer, &message, -1);
        else if (host->secret == secret && state->has_setup_courier)
            peer_send(&state->setup_courier.peer, &message, -1);
    }
    explicit_bzero(&message, sizeof message);
}

static void deliver(struct minter *minter, const struct minted *minted)
{
    if (minted && minter->successes == 0)
        minter->secret->prefix = public_prefix_of(minted->value);
    hand_over_value(minter->context, minter->secret, minted ? minted->value : "",
                    minted ? minted->expires : 0);
}

static void declare(struct inspection_state *state, uint16_t id)
{
    const struct secret_host *host = &state->secrets->hosts[id];
    AUTO_STRINGS struct strings headers = {0};
    struct inspection_message message = {.type = INSPECTION_SECRET,
                                         .id = id,
                                         .port = host->port,
                                         .is_for_setup = host->is_for_setup,
                                         .is_unmasked =
                                             !secret_host_is_masked(state->secrets, host)};
    secret_headers_for(&host->secret->headers, host->name, &headers);
    for (size_t i = 0; i < headers.count; i++)
        text_format(message.headers[i], sizeof message.headers[i], "%s", headers.items[i]);
    memcpy(message.name, host->name, sizeof message.name);
    memcpy(message.placeholder, host->secret->placeholder, sizeof message.placeholder);
    memcpy(message.text, host->secret->variable, sizeof host->secret->variable);
    tell_couriers(state, &message, NULL);
}

void hand_over_secrets(struct inspection_state *state)
{
    struct secrets *secrets = state->secrets;
    for (size_t i = 0; i < secrets->host_count; i++)
        declare(state, (uint16_t)i);
    for (size_t i = 0; i < secrets->count; i++) {
        INVARIANT(secrets->items[i]->value || secrets->items[i]->command ||
                  secrets->items[i]->is_imposed);
        if (secrets->items[i]->value)
            hand_over_value(state, secrets->items[i], secrets->items[i]->value, 0);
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

bool hand_over_systems_trust(struct inspection_state *state, struct error *error)
{
    AUTO_BUFFER struct buffer pem = {0};
    const char *bundle = host_ca_bundle(error);
    /* --upstream-ca may be all that is needed. */
    if (!bundle)
        notify("warning: %s", error->text);
    else if (!read_file(bundle, CERTIFICATES_MAX, &pem, error))
        return false;
    tell_couriers(state, &(struct inspection_message){.type = INSPECTION_TRUST}, &pem);
    return true;
}

bool hand_over_users_trust(struct inspection_state *state, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer pem = {0};
    struct inspection_message message = {.type = INSPECTION_TRUST};
    if (!read_file(path, CERTIFICATES_MAX, &pem, error))
        return pem.length > CERTIFICATES_MAX
                   ? fail(error, "--upstream-ca: %s is over 16 MiB; leave out what is not needed",
                          path)
                   : fail(error, "--upstream-ca: %s", error->text);
    text_format(
        message.text, sizeof message.text,
        "--upstream-ca: %s has no certificate in PEM form; `openssl x509 -inform der` converts one",
        path);
    tell_couriers(state, &message, &pem);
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

bool hand_over_names(struct inspection_state *state, const struct policy *policy,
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
