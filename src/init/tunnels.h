/* The guest's ends of the tunnels that the host opens: for `exec`, `cp` and calls, and for
 * published ports. */
#pragma once

#include "init/worker.h"

void tunnels_open(struct worker *first, const struct guest_message *request);
/* Tells the host which have ended, so that it can use them again. */
void tunnels_report_closed(struct worker *first);
/* For a new host, which knows of none. */
void tunnels_forget(void);
