/* The jails of the two programs that carry inspected connections. */
#pragma once

#include "jail/profile.h"

extern const struct jail_profile jail_inspector; /* the guest's TLS and HTTP */
extern const struct jail_profile jail_courier;   /* the secrets, and the servers' TLS and HTTP */

/* Keeps the user's other processes from reading this one's memory, and it from a core file. */
void jail_hide_memory(void);
