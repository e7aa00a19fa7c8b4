/* What a dispatched job is asked to run: the payload that `fleet run` writes and `fleet task`
 * reads. Whoever may dispatch is not thereby trusted with the node, so a request can set only those
 * options of `run` that touch nothing outside the sandbox. */
#pragma once

#include "audit/values.h"

enum {
    REQUEST_MAX = 16 * KIB /* Nomad's limit on a payload */
};

/* Checks the request, and adds its options for `bulkhead run` to `options`. */
MUST_CHECK bool request_options(const json_t *request, struct strings *options,
                                struct error *error);
