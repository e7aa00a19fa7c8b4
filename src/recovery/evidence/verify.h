/* Checks a bundle in place. It unpacks nothing, and trusts nothing in it. */
#pragma once

#include "base/json.h"

/* `head`, `files`, `records` and `problems`, which is empty if all is well. `head` may be NULL.
 * NULL if the file cannot be read. */
json_t *evidence_verify(const char *path, const char *head, struct error *error);
