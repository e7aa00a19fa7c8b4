/* --sudo: an ordinary user, made if the image lacks it, who may become root without a password. */
#pragma once

#include "base/error.h"

/* `user` is as for account_find(). It does nothing that an earlier run has done. */
MUST_CHECK bool sudo_grant(const char *user, struct error *error);
