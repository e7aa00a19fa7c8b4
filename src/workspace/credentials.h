/* Tells credentials from instructions, among the files that a profile brings unasked. */
#pragma once

#include "base/text.h"

/* Whether a file or directory of that name is where programs keep a login or a key. */
bool credentials_go_by(const char *name);
/* Whether the bytes hold a private key, a well-known kind of token, or one of `values`. */
bool credentials_are_in(const char *bytes, size_t length, const char *const *values);
