/* What the server knows beyond the sandboxes' own records: a JSON file for each of its sandboxes
 * and templates, in api/ of the state directory. They hold tokens, so only the user can read them.
 *
 * A sandbox's entry has `id`, which is its name in Bulkhead, and `token`, `traffic_token`,
 * `template`, `metadata`, `network` without its headers' values, `user`, `workdir`, `cpus`,
 * `memory`, `disk`, `started_ms`, `deadline_ms`, the number of the `run` that this is for, and the
 * flags `auto_pause`, `auto_pause_memory`, `auto_resume`, `is_paused`, `is_starting` and
 * `is_builder`.
 *
 * A template's has `id`, which is its snapshot's name, and `names`, `status`, `reason`, `step`,
 * `created_ms`, `env`, the sandbox that was its `source`, and `user` to `disk` as above. */
#pragma once

#include "base/files.h"
#include "base/json.h"

enum ledger {
    LEDGER_SANDBOXES,
    LEDGER_TEMPLATES
};

/* For a task on a fleet, which has a folder of its own; see scope.h. Call it first. */
void ledger_set_scope(const char *scope);
void ledger_remove_scope(void);

json_t *ledger_new_id(char letter);
/* Of so many random bytes, after `prefix`. */
json_t *ledger_random_text(const char *prefix, size_t bytes);
/* In constant time. Nothing matches an empty one. */
bool ledger_token_matches(const char *given, const char *token);

/* Of the file with that ID and suffix; with NULL for both, of the folder. */
MUST_CHECK bool ledger_path(enum ledger ledger, const char *id, const char *suffix,
                            char out[PATH_MAX], struct error *error);
/* NULL if there is none. Any text is safe as `id`. */
json_t *ledger_read(enum ledger ledger, const char *id);
MUST_CHECK bool ledger_write(enum ledger ledger, json_t *entry, struct error *error);
/* The same for a new one, unless there are `limit` already. */
MUST_CHECK bool ledger_add(enum ledger ledger, json_t *entry, size_t limit, struct error *error);
void ledger_remove(enum ledger ledger, const char *id);
json_t *ledger_list(enum ledger ledger);

/* For changing what has that ID. No child inherits it, and it ends with the process. */
bool ledger_lock(const char *id, bool waits);
void ledger_unlock(const char *id);
