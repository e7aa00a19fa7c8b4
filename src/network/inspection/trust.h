/* The certificate authorities that this host trusts. */
#pragma once

#include "base/error.h"

/* The path of their bundle, or NULL. */
const char *host_ca_bundle(struct error *error);
