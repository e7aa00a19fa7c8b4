/* The kernel's modules: a few from the initial file system, and the rest on demand from a disk. */
#pragma once

#include "base/error.h"

MUST_CHECK bool modules_load_for_boot(struct error *error);
/* After the root was entered. Without the disk it does nothing. */
void modules_offer(void);

/* The kernel runs init again as its modprobe, since most images have none. */
bool is_called_as_modprobe(int argc, char **argv);
int modprobe(const char *wanted);
