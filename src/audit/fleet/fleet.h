/* Many audits as one. Hosts mostly say the same things, so each distinct thing is kept once. */
#pragma once

#include "audit/fleet/inventory.h"

enum {
    AUDIT_OLD_DAYS = 30
};

/* A list without repeats, whose members are referred to by position. */
struct pool {
    json_t *members, *positions;
};

struct fleet {
    const struct inventory *inventory; /* NULL for none */
    const char *today;
    json_t *hosts; /* by name */
    json_t *flaws; /* by id */
    struct pool cells, paths, remarks;
    size_t audits;
};

void fleet_open(struct fleet *fleet, const struct inventory *inventory, const char *today);
void fleet_close(struct fleet *fleet);
/* A file or a directory of them. Of one host's audits, the newest counts. */
MUST_CHECK bool fleet_add(struct fleet *fleet, const char *path, struct error *error);
/* summary, actions, flaws, hosts and the pools; all that the page shows. Or NULL. */
json_t *fleet_report(struct fleet *fleet, struct error *error);
/* What to do, the most urgent first, each with the positions of its hosts. */
json_t *fleet_actions(const json_t *report);
MUST_CHECK bool report_write_html(const json_t *report, const char *path, struct error *error);
