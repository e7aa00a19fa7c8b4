/* What `policy check` is asked: HOST:PORT, or METHOD URL. */
#pragma once

#include "policy/path.h"
#include "policy/policy.h"

/* It points into itself. */
struct question {
    struct destination to;
    const char *method, *target; /* NULL for a connection */
    struct rule host;
    struct range resolved;
    char method_text[64], target_text[TARGET_MAX + 1];
};

/* `second` and `resolves_to` may be NULL. */
MUST_CHECK bool question_parse(struct question *question, const char *first, const char *second,
                               const char *resolves_to, struct error *error);
/* By the same steps as a sandbox's connection takes. */
struct verdict question_judge(const struct question *question, const struct policy *policy);
