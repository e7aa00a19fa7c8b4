/* What a client of `serve` has asked of a sandbox's network, within its operator's rules. It is the
 * file narrowing.json, and every run and clone of that sandbox obeys it:
 *
 *   allow     if it is a list: rules, of which one must allow a thing too
 *   deny      more rules
 *   headers   each a `host` and a `name`: a header that the courier sets; no value is stored
 */
#pragma once

#include "base/json.h"
#include "network/inspection/secrets.h"

struct narrowing {
    struct policy denials, list;
    bool has_list;
};

/* Leaves `*json` NULL if that directory has none. */
MUST_CHECK bool narrowing_load(int directory, json_t **json, struct error *error);
MUST_CHECK bool narrowing_store(const char *directory_path, const json_t *json,
                                struct error *error);
/* Replaces `out`, unless it fails. */
MUST_CHECK bool narrowing_parse(const json_t *json, struct narrowing *out, struct error *error);
MUST_CHECK bool narrowing_declare_headers(const json_t *json, struct secrets *secrets,
                                          struct error *error);
void narrowing_apply(const struct narrowing *narrowing, struct policy *policy);
void narrowing_free(struct narrowing *narrowing);
