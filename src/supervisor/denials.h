/* What was refused, or could not be reached. Each is told and logged once, and then counted. */
#pragma once

#include "events/log.h"
#include "policy/policy.h"

enum {
    DENIALS_MAX = 1000,
    DENIALS_TOLD_MAX = 100
};

struct denials {
    struct event_log *log;
    json_t *denied;   /* destination -> its record */
    json_t *failures; /* destination -> why */
    uint64_t total;
    uint64_t unlisted; /* denials beyond the table */
};

void denials_open(struct denials *denials, struct event_log *log);
void denials_close(struct denials *denials);
void denials_add(struct denials *denials, const struct destination *to, struct verdict verdict);
/* For a destination that was allowed. */
void denials_add_failure(struct denials *denials, const struct destination *to, const char *why);
/* An array, with a count in each record. */
json_t *denials_report(const struct denials *denials);
/* `host`, `port`, `protocol` and `address`, as far as they are known. */
json_t *destination_json(const struct destination *to);
