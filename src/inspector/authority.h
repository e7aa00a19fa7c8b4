/* The sandbox's own certificate authority. Its key is made here, and is stored only with the
 * memory of a guest that trusts it. */
#pragma once

#include <openssl/x509.h>

#include "base/buffer.h"

struct authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
};

/* `names` has one a line. The authority can vouch for those, and what is below them.
 * `earlier` is "", or the key and certificate of one that running programs trust, and which then
 * still serves them for its own names. */
void authority_create(struct authority *authority, char *names, const char *earlier);
void authority_pem(const struct authority *authority, struct buffer *out);
void authority_key_pem(const struct authority *authority, struct buffer *out);
/* For `leaf_key`. The caller frees it. */
X509 *authority_issue(const struct authority *authority, const char *name);
