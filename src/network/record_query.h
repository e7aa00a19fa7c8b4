/* Asks the host's name servers for a name's SRV, TXT or MX records. Their answer goes from the
 * resolver straight to the gate, which reads it in its jail. */
#pragma once

#include "wire/names.h"

/* A socket on which the answer will come as one packet, or which ends without one. -1 if too many
 * questions are open. */
int record_query_start(const char *name, uint16_t type);
