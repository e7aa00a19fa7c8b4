/* The headers in which a secret may go to a host. */
#pragma once

#include "base/text.h"

/* Those that the user has `named`; without any, Authorization and the host's usual ones. */
void secret_headers_for(const struct strings *named, const char *host, struct strings *out);
