/* The options that say what a sandbox or a gate may reach. */
#pragma once

#include "base/options.h"
#include "network/access.h"

option_setter add_allow, add_deny, add_policy_file;              /* struct policy */
option_setter add_secret, set_secret_header, set_secret_command; /* struct secrets */
option_setter add_setup_secret;                                  /* the same */
option_setter set_proxy;                                         /* struct proxy */
option_setter set_log_quota;                                     /* uint64_t */
option_setter add_unmasked;                                      /* struct secrets */
option_setter set_name_range;                                    /* struct range */

/* Each is a `struct option_spec` for the field at that offset. */
/* clang-format off */
#define OPTION_ALLOW(at) \
    {"allow", 0, "RULE", add_allow, at, "permit a host, *.domain, address or @preset"}
#define OPTION_DENY(at) {"deny", 0, "RULE", add_deny, at, "refuse one, whatever else allows it"}
#define OPTION_POLICY(at) \
    {"policy", 0, "FILE", add_policy_file, at, "read allow and deny lines; repeatable"}
#define OPTION_SECRET(at) {"secret", 0, "VAR@HOST[:PORT]", add_secret, at, \
    "your VAR goes to HOST; the guest gets a placeholder"}
#define OPTION_SECRET_HEADER(at) {"secret-header", 0, "VAR=NAME", set_secret_header, at, \
    "where it is replaced (default: the usual); repeatable"}
#define OPTION_SECRET_COMMAND(at) {"secret-command", 0, "VAR='CMD'", set_secret_command, at, \
    "mint it on the host, and renew it in time"}
#define OPTION_NO_MASKING(at) {"no-masking", 0, "HOST", add_unmasked, at, \
    "leave its replies as they are, even with a secret in them"}
#define OPTION_NAME_RANGE(at) {"name-range", 0, "RANGE", set_name_range, at, \
    "the guest's addresses for names (default: 198.18.0.0/15)"}
#define OPTION_UPSTREAM_PROXY(at) {"upstream-proxy", 0, "URL", set_proxy, at, \
    "connect through http://[USER:PASSWORD@]HOST:PORT"}
#define OPTION_UPSTREAM_CA(at) \
    {"upstream-ca", 0, "FILE", set_text, at, "also trust these for inspected hosts"}
#define OPTION_LOG_QUOTA(at) {"log-quota", 0, "SIZE", set_log_quota, at, \
    "refuse new connections beyond it (default: 256M)"}
#define OPTION_QUARANTINE_ON_FAULT(at) \
    {"quarantine-on-fault", 0, NULL, set_flag, at, "on a sign that no honest guest gives"}

#define RULE_OPTIONS(at) OPTION_ALLOW(at), OPTION_DENY(at), OPTION_POLICY(at)
/* clang-format on */
