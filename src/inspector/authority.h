/* The sandbox's own certificate authority. Its key is made here and never leaves this process. */
#pragma once

#include <openssl/x509.h>

#include "base/buffer.h"

struct authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
};

/* `names` has one a line. The authority can vouch for those, and what is below them. */
void authority_create(struct authority *authority, char *names);
void authority_pem(const struct authority *authority, struct buffer *out);
/* For `leaf_key`. The caller frees it. */
X509 *authority_issue(const struct authority *authority, const char *name);
