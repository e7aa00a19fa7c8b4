/* Who can get at the kernel's interfaces: guests, and local users. */
#pragma once

#include "audit/tree.h"
#include "audit/values.h"

/* vms, local_routes, hardening, limits, and whether the list of VMs is complete. */
json_t *exposure_read(const struct tree *tree, bool in_container);
/* Sets the finding's `reachable`, and adds the reasons to its evidence. */
void exposure_judge(const json_t *exposure, const json_t *flaw, json_t *finding);
