/* The options that say what a sandbox or a gate may reach. */
#pragma once

#include "cli/options.h"
#include "supervisor/access.h"

option_setter add_allow, add_deny, add_policy_file; /* struct policy */
option_setter set_proxy;                            /* struct proxy */
option_setter set_log_quota;                        /* uint64_t */

/* clang-format off */
#define RULE_OPTIONS(policy_offset) \
    {"allow", 0, "RULE", add_allow, policy_offset, "permit a host, *.domain, address or @preset"}, \
    {"deny", 0, "RULE", add_deny, policy_offset, "refuse one, whatever else allows it"}, \
    {"policy", 0, "FILE", add_policy_file, policy_offset, "read allow and deny lines; repeatable"}

#define ACCESS_OPTIONS(offset) \
    RULE_OPTIONS((offset) + offsetof(struct access, policy)), \
    {"upstream-proxy", 0, "URL", set_proxy, (offset) + offsetof(struct access, proxy), \
     "connect through http://[USER:PASSWORD@]HOST:PORT"}, \
    {"upstream-ca", 0, "FILE", set_text, (offset) + offsetof(struct access, upstream_ca), \
     "also trust these for inspected hosts"}, \
    {"log-quota", 0, "SIZE", set_log_quota, (offset) + offsetof(struct access, log_quota), \
     "refuse new connections beyond it (default: 256M)"}, \
    {"quarantine-on-fault", 0, NULL, set_flag, \
     (offset) + offsetof(struct access, quarantines_on_fault), "on a sign that no honest guest gives"}
/* clang-format on */
