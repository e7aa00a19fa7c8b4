/* The signals that a supervisor passes on or stops for. */
#pragma once

#include <signal.h>

#include "base/error.h"

/* Blocks them and returns a descriptor to read them from, or -1. Those that were ignored when we
 * started stay ignored, as under nohup. */
int signals_open(bool has_guest, struct error *error);
/* With a guest there are also SIGWINCH, and this one, with which `stop` ends its timeout. */
#define SIGNAL_END_NOW SIGALRM
/* The same for SIGINT, SIGTERM and SIGCHLD, where each connection is a child. Sets errno. */
int signals_open_as_server(void);
/* The next one, or 0. `from_keyboard` may be NULL. */
int signals_next(int fd, bool *from_keyboard);
