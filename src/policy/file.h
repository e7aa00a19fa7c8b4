/* Policy as people write it: rules, presets, files and the operator's ceiling. */
#pragma once

#include "policy/policy.h"

#define POLICY_FILE_MAX (16 * MIB)
#define SYSTEM_CEILING "/etc/bulkhead/ceiling.policy"

/* A rule or a preset. `origin` says where it is from; "" for a flag. */
MUST_CHECK bool policy_add(struct policy *policy, const char *text, bool deny, const char *origin,
                           struct error *error);
MUST_CHECK bool policy_add_text(struct policy *policy, const char *text, size_t length,
                                const char *path, struct error *error);
MUST_CHECK bool policy_add_file(struct policy *policy, const char *path, struct error *error);
/* The system's, if there is one, and the one that BULKHEAD_CEILING names. Also notes
 * whether this host is behind a fake-IP VPN. */
MUST_CHECK bool policy_add_ceilings(struct policy *policy, struct error *error);

/* As a file, with presets spelled out. Ceilings follow as comments. */
void policy_format(const struct policy *policy, struct buffer *out);
