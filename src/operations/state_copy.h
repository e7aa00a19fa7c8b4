/* Copies a running guest's state, with the help of its supervisor; see supervisor/saving.c. */
#pragma once

#include "store/registry.h"

struct state_copy {
    const struct sandbox_entry *entry;
    int socket, saving;
    json_t *facts;
};

/* Leaves the guest stopped, and its files in the SAVING_DIRECTORY of `directory`, not yet sealed.
 */
MUST_CHECK bool state_copy_begin(struct state_copy *state, const struct sandbox_entry *entry,
                                 int directory, struct error *error);
/* Takes over `order`. */
MUST_CHECK bool state_copy_order(const struct state_copy *state, json_t *order, bool has_answer,
                                 struct error *error);
/* The guest goes on, unless it was paused. Safe on a zeroed one. */
void state_copy_close(struct state_copy *state);
#define AUTO_STATE_COPY __attribute__((cleanup(state_copy_close)))

/* That it is a kept sandbox, and not in quarantine. */
MUST_CHECK bool state_copy_check(const struct sandbox_entry *entry, struct error *error);
