/* What a server holds, for lists and for finding a template by its name: an object with the
 * ledger's `sandboxes` and `templates`. A sandbox also has `runs`, and has no token. */
#pragma once

#include "api/server.h"

/* Here, or for a front on the whole fleet. Both give NULL on failure. */
json_t *holdings_of(const struct server *server, struct error *error);
json_t *holdings_here(struct error *error);
/* Adds a node's word about one task to `all`, but only for IDs that are of that task. */
void holdings_add(json_t *all, const json_t *claimed, const char *scope);
