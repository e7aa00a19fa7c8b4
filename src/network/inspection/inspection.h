/* The supervisor's half of inspection: it starts the inspector and the courier, hands them each
 * connection, and logs what they report. */
#pragma once

#include "network/dial.h"
#include "network/inspection/secrets.h"

/* A zeroed one is not running, and every function takes that. */
struct inspection {
    struct inspection_state *running;
};

/* Starts nothing unless there are secrets or inspected rules. The sandbox's authority can vouch
 * only for the names in `policy` and `secrets`, so give it the rules of every phase. Wipes the
 * values in `secrets`, which must outlive it. `upstream_ca_path` may be NULL, and
 * `earlier_authority` empty. */
MUST_CHECK bool inspection_start(struct inspection *inspection, struct dialer *dialer,
                                 const struct policy *policy, struct secrets *secrets,
                                 const char *upstream_ca_path,
                                 const struct buffer *earlier_authority, struct error *error);
/* True also if it is not running. */
bool inspection_is_ready(const struct inspection *inspection);
/* NULL until it is ready, and if it is not running. */
const char *inspection_ca_pem(const struct inspection *inspection);
/* Its key and certificate, for a later run. False likewise. */
bool inspection_format_authority(const struct inspection *inspection, struct buffer *out);
bool inspection_covers(const struct inspection *inspection, const struct destination *to);
/* Owns `fd`, a TCP socket. False if there is no room for another connection. */
bool inspection_accept(struct inspection *inspection, int fd, const struct destination *to,
                       struct dial *guests);
/* `policy` must last until the next call. Requests under way that it refuses are cut. The setup's
 * secrets serve until the others first become usable, and are then gone. */
void inspection_set_policy(struct inspection *inspection, const struct policy *policy,
                           bool secrets_usable);
/* Returns the socket that takes the values of imposed headers, or -1; see imposed_values.c. */
int inspection_await_values(struct inspection *inspection, struct error *error);
/* Call it after every turn of the loop. When it returns false, inspected traffic has stopped. */
MUST_CHECK bool inspection_check(struct inspection *inspection, struct error *error);
/* One that has closed its socket is about to end: waits to learn how. */
void inspection_await_cause(struct inspection *inspection);
bool inspection_broke_a_jail(const struct inspection *inspection);
/* Ends both programs, and the secrets with them. What it covered is refused from then on. */
void inspection_end(struct inspection *inspection);
/* Gives requests that are on their way a moment, and frees it. The dialer must still be open. */
void inspection_stop(struct inspection *inspection);
