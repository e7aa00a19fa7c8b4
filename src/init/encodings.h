/* What the trust stores are written with. Init is static, and has no libcrypto. */
#pragma once

#include "base/buffer.h"

/* Big-endian. */
void append_number(struct buffer *out, uint64_t value, size_t width);
/* Only as the formats' checksum (RFC 3174). It pads `message` in place. */
void append_sha1(struct buffer *message, struct buffer *out);
/* Decodes the next one in `*pem`, and moves past it. */
bool pem_take_certificate(const char **pem, struct buffer *der);
