/* On a fleet, the ID of a sandbox or a template says which task holds it: after its first letter
 * comes that task's scope, which is the ID of its allocation without the hyphens. */
#pragma once

#include "base/base.h"

enum {
    SCOPE_SIZE = 33,
    ID_RANDOM_BYTES = 12 /* with these, PORT-ID just fits a label of a name */
};

void scope_of_allocation(const char *allocation, char scope[SCOPE_SIZE]);
/* False if it is not such an ID. */
MUST_CHECK bool scope_of_id(const char *id, char scope[SCOPE_SIZE]);
bool id_is_in_scope(const char *id, const char *scope);
