/* What was refused, or could not be reached. Each is told and logged once, and then counted. */
#pragma once

#include "events/log.h"
#include "policy/policy.h"
#include "wire/gate_message.h"

enum {
    DENIALS_MAX = 1000,
    DENIALS_TOLD_MAX = 100,
    FOLLOWERS_MAX = 128
};

struct denials {
    struct event_log *log;
    json_t *denied;  /* destination -> its record */
    json_t *notices; /* destination -> what followers are sent */
    int followers[FOLLOWERS_MAX];
    size_t follower_count;
    json_t *failures; /* destination -> why */
    uint64_t total;
    uint64_t unlisted; /* denials beyond the table */
};

void denials_open(struct denials *denials, struct event_log *log);
void denials_close(struct denials *denials);
/* A socket that gets a packet for each denial from now on, repeated ones too: JSON with `line` and
 * `denial`. -1 on failure. */
int denials_follow(struct denials *denials, struct error *error);
void denials_add(struct denials *denials, const struct destination *to, struct verdict verdict);
/* For a request that the courier refused. */
void denials_add_request(struct denials *denials, const struct destination *to, const char *method,
                         const char *path, struct verdict verdict);
/* For one that no rule explains. Takes over `record`; those with the same `line` are one. */
void denials_add_record(struct denials *denials, json_t *record, const char *line);
/* For a flow that the gate ended because of its ClientHello. */
void denials_add_hello(struct denials *denials, const struct destination *to, enum refusal refusal,
                       const char *named);
/* A notice for the user and the followers, of something that is no denial. */
void denials_tell(struct denials *denials, const char *line);
/* For a destination that was allowed. */
void denials_add_failure(struct denials *denials, const struct destination *to, const char *why);
/* An array, with a count in each record. */
json_t *denials_report(const struct denials *denials);
/* `host`, `port`, `protocol` and `address`, as far as they are known. */
json_t *destination_json(const struct destination *to);
/* Adds `rule` and `rule_from` to `fields`, and returns those. `rule` may be NULL. */
json_t *rule_describe(const struct rule *rule, json_t *fields);
/* The texts of the allow rules, or of the deny rules. */
json_t *rules_json(const struct policy *policy, bool denials);
/* The destination with a `reason`, and with the `rule` that decided or the one to `allow`. */
json_t *verdict_json(struct verdict verdict, const struct destination *to, const char *method,
                     const char *target);
