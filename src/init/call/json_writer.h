/* Init is linked statically, and few distributions have a static Jansson. It only writes JSON. */
#pragma once

#include "base/buffer.h"

/* Appends `format`, with " for each '. %s takes a text, %u a uint64_t, %t a `struct timespec`, and
 * %b bytes and their length. */
void json_write(struct buffer *out, const char *format, ...);
/* A comma, unless a list or an object has just begun. */
void json_write_comma(struct buffer *out);
