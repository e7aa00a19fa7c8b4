/* What a dispatched job is asked to run: the payload that `fleet run` writes and `fleet task`
 * reads. Whoever may dispatch is not thereby trusted with the node, so a request can set only those
 * options of `run` that touch nothing outside the sandbox. */
#pragma once

#include "audit/values.h"
#include "operations/specification.h"

enum {
    REQUEST_MAX = 16 * KIB /* Nomad's limit on a payload */
};

/* Adds the specification's command, and its options for FOR_REQUEST. */
MUST_CHECK bool request_write(json_t *request, const struct specification *specification,
                              struct error *error);
/* The other way. `specification` points into the request afterwards. */
MUST_CHECK bool request_read(const json_t *request, struct specification *specification,
                             struct error *error);
/* The same for one that came to a listener, and need have no command. */
MUST_CHECK bool request_read_options(const json_t *request, struct specification *specification,
                                     struct error *error);
