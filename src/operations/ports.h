/* `port add`, `port rm` and `port ls`. Each leaves the ports that the sandbox then has in `ports`.
 */
#pragma once

#include "supervisor/ports.h"

/* For a running sandbox at once, and for a kept one from its next start. */
MUST_CHECK bool operation_port_add(const char *name, const char *port,
                                   struct published_ports *ports, struct error *error);
MUST_CHECK bool operation_port_remove(const char *name, const char *port,
                                      struct published_ports *ports, struct error *error);
MUST_CHECK bool operation_port_list(const char *name, struct published_ports *ports,
                                    struct error *error);
