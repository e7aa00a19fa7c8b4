/* Hands a command over to bulkhead-fleet, which links libcurl, with its settings as JSON. */
#pragma once

#include "base/json.h"

#define DEFAULT_FLEET_JOB "bulkhead-sandbox"

/* These leave out NULL. `words` end with NULL. */
MUST_CHECK bool put_word(json_t *object, const char *key, const char *word, struct error *error);
MUST_CHECK bool put_words(json_t *object, const char *key, char *const *words, struct error *error);
/* Returns only on failure, and then false. */
bool become_fleet_helper(const char *action, const json_t *settings, struct error *error);
