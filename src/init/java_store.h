/* Java's trust store, in its JKS format, which every JDK reads. Written by hand, since an image
 * may have no keytool, and starting one costs seconds. */
#pragma once

#include "base/buffer.h"

struct java_store {
    struct buffer entries;
    uint32_t count;
};

void java_store_add_pem(struct java_store *store, const char *pem);
/* Adds what a JDK's own store has in the clear, whether that is JKS or PKCS #12. */
void java_store_add_store(struct java_store *store, const struct buffer *other);
/* With Java's usual password, "changeit". Frees the store. */
void java_store_finish(struct java_store *store, struct buffer *out);
