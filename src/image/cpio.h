/* Writes the "newc" archive that Linux unpacks at boot. Everything in it belongs to root. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

void cpio_add(struct buffer *archive, const char *path, mode_t mode, const void *bytes,
              size_t length);
void cpio_finish(struct buffer *archive);
