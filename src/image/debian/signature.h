/* Checks an InRelease file with gpgv, in a jail. */
#pragma once

#include "base/home.h"

extern const struct tool tool_gpgv;

/* `text` gets what was signed, and nothing that stood around it. The keyring is not trusted: only
 * keys with pinned fingerprints count. */
MUST_CHECK bool signature_check(const char *in_release, const char *keyring, struct buffer *text,
                                struct error *error);
