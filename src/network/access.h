/* All that a user says about what a sandbox or a gate may reach. */
#pragma once

#include "network/inspection/secrets.h"
#include "network/narrowing.h"
#include "network/proxy.h"
#include "policy/policy.h"

struct access {
    struct policy policy;
    struct policy setup_policy; /* on top of the first, while the setup runs */
    struct secrets secrets;
    struct narrowing narrowing;
    struct proxy proxy;
    const char *upstream_ca;
    struct range name_range; /* zeroed for the default */
    uint64_t log_quota;      /* 0 for the default */
    bool quarantines_on_fault;
    /* What the programs in saved memory remember: see hosts.h and inspection.h. */
    struct buffer known_names, authority;
};

/* Adds what no flag gives. Call it once, before any child starts. */
MUST_CHECK bool access_complete(struct access *access, struct error *error);
void access_free(struct access *access);
