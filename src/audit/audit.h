/* One host's audit, as the document that `audit --json` prints. */
#pragma once

#include "audit/values.h"

enum audit_exit {
    AUDIT_CLEAR = 0,
    AUDIT_AFFECTED = 1,
    AUDIT_ERROR = 2,
    AUDIT_UNKNOWN = 3
};

struct audit_request {
    const char *root, *inventory, *host_name; /* each may be NULL */
    struct strings advisories, cves;
    bool all;
    const char *today;
};

json_t *audit_run(const struct audit_request *request, struct error *error);
enum audit_exit audit_exit_status(const json_t *audit);

void audit_print(const json_t *audit, bool verbose);
void audit_print_prometheus(const json_t *audit);

/* One line on the running kernel, or on the kernel in `image`. True if nothing is amiss. */
bool audit_in_brief(const char *image, struct error *line);
