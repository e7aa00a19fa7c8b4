/* Makes the guest's programs trust the sandbox's certificate authority, whatever the image. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "init/account.h"

/* Call it once the root is mounted, and again after the setup, which may have brought a runtime
 * or replaced a bundle. With no certificate it only removes what an earlier boot left. */
MUST_CHECK bool trust_install(const char *ca_pem, struct strings *env, struct error *error);
/* For programs that look only in the home directory. Call it before each command. */
void trust_extend_to(const struct account *account, const struct strings *env);
/* Takes it all out of the root again, before that is saved as an image. */
void trust_withdraw(const struct strings *env);
