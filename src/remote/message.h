/* How every connection to a task begins: the user sends an object with a `verb`, and the task
 * answers with one. Each is JSON after its length, in 4 bytes, little-endian. What follows depends
 * on the verb; docs/protocols.md has them. */
#pragma once

#include "base/json.h"

#define MESSAGE_MAX (16 * MIB)

/* Takes over `message`. */
bool message_send(int fd, json_t *message);
/* NULL if none came whole within the time, or if it is of another schema. */
json_t *message_receive(int fd, uint64_t timeout_ms, struct error *error);

/* The answer that says why not. */
json_t *message_refusal(const struct error *error);
/* False for such an answer. */
MUST_CHECK bool message_check(const json_t *answer, struct error *error);
