/* The guest's end of the link to the gate. */
#pragma once

#include "base/error.h"

MUST_CHECK bool network_configure(struct error *error);
/* What closed TCP sockets still have to send, in bytes. A local kernel would outlive the command
 * and send it, so we wait for it too. */
uint64_t network_unsent(void);
