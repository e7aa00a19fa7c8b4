/* host.bulkhead.internal: the one name by which a guest reaches the host's own loopback. */
#pragma once

#include "policy/rule.h"

#define HOST_SERVICE_NAME "host.bulkhead.internal"

extern const struct address host_service_address;

/* `name` is canonical, or NULL. */
bool is_host_service(const char *name);
/* Whether a guest would take this name or address, either of which may be NULL, for itself. */
bool is_guests_own(const char *name, const struct address *address);
/* Warns of a rule that is valid, and seems meant for the host's loopback, but does not reach it.
 * Returns whether it did. */
bool host_service_warn(const struct rule *rule);
