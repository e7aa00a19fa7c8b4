/* What the files of inspection share. */
#pragma once

#include "network/inspection/inspection.h"
#include "network/inspection/peer.h"
#include "network/inspection/secret_command.h"

struct courier_peer {
    struct inspection_peer peer;
    struct inspection_state *state;
};

/* A guest's connection, and the one to its server. */
struct passage {
    struct dial dial;
    struct inspection_state *state;
    struct courier_peer *courier;
    uint16_t id;
};

struct inspection_state {
    struct dialer *dialer;
    struct secrets *secrets;
    const struct policy *policy;
    bool secrets_usable;
    struct strings names; /* that the authority can vouch for; sorted */
    struct buffer ca_pem, ca_key;
    struct inspection_peer inspector;
    struct courier_peer courier;
    /* Only with --setup-secret. It serves the whole setup and ends with it, which leaves no copy of
     * a value in any buffer. Neither courier gets the other's values. */
    struct courier_peer setup_courier;
    bool has_setup_courier;
    struct minter minters[SECRETS_MAX]; /* by secret */
    uint64_t uses[SECRETS_MAX];         /* by secret and host, as in messages */
    uint64_t uses_logged[SECRETS_MAX];
    struct passage *passages[INSPECTED_CONNECTIONS_MAX];
    size_t passage_count;
    bool has_ended;
    struct watch imposed_values;
};

void tell_couriers(struct inspection_state *state, const struct inspection_message *message,
                   const struct buffer *file_if_any);
/* Wipes the values, and starts the commands. */
void hand_over_secrets(struct inspection_state *state);
void hand_over_value(struct inspection_state *state, const struct secret *secret, const char *value,
                     uint64_t expires);
MUST_CHECK bool hand_over_names(struct inspection_state *state, const struct policy *policy,
                                struct error *error);
MUST_CHECK bool hand_over_users_trust(struct inspection_state *state, const char *path,
                                      struct error *error);
MUST_CHECK bool hand_over_systems_trust(struct inspection_state *state, struct error *error);

/* Logs what a courier says of a request or a server. False if it cannot be true. */
MUST_CHECK bool inspection_log_report(struct inspection_state *state, const struct passage *passage,
                                      const struct inspection_message *report);
/* Gives the final count of each secret whose last uses were only counted. */
void inspection_log_totals(struct inspection_state *state);
