/* The policy in force: the user's, with what is allowed only for a while. */
#pragma once

#include "base/loop.h"
#include "network/access.h"

enum {
    GRANTS_MAX = 256
};

struct grants {
    struct loop *loop;
    const struct access *access;
    struct policy current;
    bool in_setup;
    struct list timed;
    size_t count;
    /* `current` is new, and nothing may point into the old one. `ended` is the grant that it has
     * lost, if any. */
    void (*changed)(struct grants *grants, const struct policy *ended);
};

/* Set `changed` first. */
void grants_open(struct grants *grants, struct loop *loop, const struct access *access,
                 bool in_setup);
void grants_end_setup(struct grants *grants);
/* The access has another. */
void grants_follow_narrowing(struct grants *grants);
/* Copies `rules`. With a duration of 0 they last as long as the sandbox. */
MUST_CHECK bool grants_add(struct grants *grants, const struct policy *rules, uint64_t duration_ms,
                           struct error *error);
/* Whether any rule in force is only for a while. */
bool grants_will_end(const struct grants *grants);
void grants_close(struct grants *grants);
