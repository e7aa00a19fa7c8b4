/* The life of the API's sandboxes. Each is an ordinary named one, with an entry in the ledger. */
#pragma once

#include "api/egress.h"
#include "api/ledger.h"
#include "api/server.h"

enum {
    DEFAULT_TIMEOUT_MS = 300 * 1000
};

struct sandbox {
    json_t *entry;
    struct sandbox_entry stored;
    bool is_locked;
};

/* Fails with ERROR_NOT_FOUND. Lock it for any change. */
MUST_CHECK bool sandbox_open(struct sandbox *sandbox, const char *id, bool locks,
                             struct error *error);
void sandbox_close(struct sandbox *sandbox);
#define AUTO_SANDBOX __attribute__((cleanup(sandbox_close)))

/* Otherwise the API calls it paused, also after a crash or `bulkhead stop`. */
bool sandbox_runs(const struct sandbox *sandbox);
/* Not if its latest run was started by someone else, and no client has set one since. */
bool sandbox_has_deadline(const struct sandbox *sandbox);

/* What a sandbox starts from: `image` or `snapshot`, with `template`, `env`, and `user` to `disk`
 * of its entry. `more` has further fields of the entry. Leaves it open and locked. */
MUST_CHECK bool sandbox_create(struct sandbox *sandbox, const struct server *server,
                               const json_t *origin, const json_t *more,
                               const struct egress *egress, uint64_t timeout_ms,
                               struct error *error);
MUST_CHECK bool sandbox_note_pause(struct sandbox *sandbox, struct error *error);
MUST_CHECK bool sandbox_pause(struct sandbox *sandbox, bool keeps_memory, struct error *error);
/* Starts it unless it runs. It then has `timeout_ms` at least. */
MUST_CHECK bool sandbox_resume(struct sandbox *sandbox, uint64_t timeout_ms, struct error *error);
MUST_CHECK bool sandbox_set_timeout(struct sandbox *sandbox, uint64_t timeout_ms,
                                    struct error *error);
/* Also one that never started. Hold its lock. */
MUST_CHECK bool sandbox_kill(const char *id, struct error *error);
/* Copies those of an entry's or a template's fields that a clone has too. */
void sandbox_inherit(const json_t *from, json_t *to);
