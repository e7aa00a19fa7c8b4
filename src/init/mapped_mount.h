/* Mounts that show other owners than the disk has, so that no file needs a chown. */
#pragma once

#include "base/error.h"

/* Binds `source` to `target`. The maps are as in /proc/PID/uid_map: on the disk, shown, count. */
MUST_CHECK bool mount_with_owners(const char *source, const char *target, const char *user_map,
                                  const char *group_map, struct error *error);
