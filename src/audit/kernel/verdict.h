/* Whether one build has the fix for one flaw. */
#pragma once

#include "audit/kernel/host.h"

/* From best to worst. */
enum status {
    STATUS_NOT_AFFECTED,
    STATUS_FIXED,
    STATUS_UNKNOWN,
    STATUS_AFFECTED
};

struct verdict {
    enum status status;
    const json_t *basis; /* the statement or upstream record that decided, if any */
    char target[128];    /* the version to reach, if one is known */
    char comparison[640];
};

const char *status_name(enum status status);
MUST_CHECK bool status_parse(const char *name, enum status *status);

struct verdict verdict_of(enum status status, const json_t *basis, const char *format, ...)
    PRINTF_LIKE(3);
struct verdict judge_build(const struct build *build, const json_t *flaw);
/* The distributor's fixed versions of this package, whatever their stream or series. */
json_t *other_fixes(const struct build *build, const json_t *flaw);
/* By the kernel.org number alone. */
struct verdict judge_upstream(const char *version, const json_t *flaw);
/* Fixed if an applied patch is tied to this very flaw, else unknown. */
struct verdict judge_live_patches(const struct host *host, const json_t *flaw);
/* The finding for the running kernel, with its evidence but without `reachable`. */
json_t *kernel_finding(const struct host *host, const json_t *flaw);
