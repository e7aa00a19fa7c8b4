/* The server in a task on a fleet's node. It has one sandbox, and whatever descends from that. */
#pragma once

#include "api/server.h"

/* The front sends this in place of a key that it has checked, so that no node learns the real one.
 * Only the front can connect at all. */
#define FRONTS_WORD "checked-by-the-front"

/* Each packet on `handover` is a connection, with the front's `domain` in JSON. It returns once it
 * holds nothing more, or after `lifeline` has ended and it has stopped its sandboxes. */
MUST_CHECK bool api_serve_behind_front(struct server_settings *settings, int handover, int lifeline,
                                       struct error *error);
