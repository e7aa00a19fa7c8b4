/* E2B's `network`, as a narrowing (network/narrowing.h). There an allow beats a denial, and here a
 * denial wins, so what is allowed is cut out of the denied ranges. */
#pragma once

#include "base/json.h"

struct egress {
    json_t *narrowing;
    json_t *values; /* of its headers, in their order */
    json_t *shown;  /* the `network` without those */
};

/* `request` is the body that has `allowOut` and the rest, or NULL. */
MUST_CHECK bool egress_translate(const json_t *request, bool is_cut_off, struct egress *egress,
                                 struct error *error);
void egress_free(struct egress *egress);
#define AUTO_EGRESS __attribute__((cleanup(egress_free)))
