/* NSS's database of certificates, cert9.db, from which Chromium takes the user's authorities. It is
 * an SQLite file. Written by hand, since images have no certutil, and SQLite would double init. */
#pragma once

#include "base/buffer.h"

/* One that trusts this self-signed authority for servers. False if that is over 60 KiB. */
MUST_CHECK bool nss_store_make(const char *pem, struct buffer *out);
