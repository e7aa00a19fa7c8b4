/* report.txt: what an operator needs first, in words. Whatever a guest chose in it is escaped. */
#pragma once

#include "audit/values.h"

struct report {
    struct buffer sections;
    json_t *rotate; /* by name: the most urgent reason that any sandbox gave */
};

void report_open(struct report *report);
void report_add(struct report *report, const json_t *summary);
/* `facts` are those of the manifest. `audit` may be NULL. */
void report_write(const struct report *report, const json_t *facts, const json_t *audit,
                  struct buffer *out);
/* Each with `name` and `why`, the most urgent first. */
json_t *report_rotations(const struct report *report);
void report_close(struct report *report);
