/* The options that say what a sandbox or a gate may reach. */
#pragma once

#include "cli/options.h"
#include "supervisor/access.h"

option_setter add_allow, add_deny, add_policy_file;              /* struct policy */
option_setter add_secret, set_secret_header, set_secret_command; /* struct secrets */
option_setter set_proxy;                                         /* struct proxy */
option_setter set_log_quota;                                     /* uint64_t */

/* clang-format off */
#define RULE_OPTIONS(policy_offset) \
    {"allow", 0, "RULE", add_allow, policy_offset, "permit a host, *.domain, address or @preset"}, \
    {"deny", 0, "RULE", add_deny, policy_offset, "refuse one, whatever else allows it"}, \
    {"policy", 0, "FILE", add_policy_file, policy_offset, "read allow and deny lines; repeatable"}

#define ACCESS_OPTIONS(offset) \
    RULE_OPTIONS((offset) + offsetof(struct access, policy)), \
    {"secret", 0, "VAR@HOST[:PORT]", add_secret, (offset) + offsetof(struct access, secrets), \
     "your VAR goes to HOST; the guest gets a placeholder"}, \
    {"secret-header", 0, "VAR=NAME", set_secret_header, (offset) + offsetof(struct access, secrets), \
     "where it is replaced (default: Authorization)"}, \
    {"secret-command", 0, "VAR='CMD'", set_secret_command, \
     (offset) + offsetof(struct access, secrets), "mint it on the host, and renew it in time"}, \
    {"upstream-proxy", 0, "URL", set_proxy, (offset) + offsetof(struct access, proxy), \
     "connect through http://[USER:PASSWORD@]HOST:PORT"}, \
    {"upstream-ca", 0, "FILE", set_text, (offset) + offsetof(struct access, upstream_ca), \
     "also trust these for inspected hosts"}, \
    {"log-quota", 0, "SIZE", set_log_quota, (offset) + offsetof(struct access, log_quota), \
     "refuse new connections beyond it (default: 256M)"}, \
    {"quarantine-on-fault", 0, NULL, set_flag, \
     (offset) + offsetof(struct access, quarantines_on_fault), "on a sign that no honest guest gives"}
/* clang-format on */
