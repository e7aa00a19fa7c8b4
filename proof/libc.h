/* Assumed: what the C standard says of memcpy() and memset(), less the contents. These take bytes
 * because WP's memory model cannot follow a cast to void *. */
#pragma once

#include <string.h>

#include "model.h"

/*@ requires target: \valid(SPAN(to, size));
    requires source: \valid_read(SPAN(from, size));
    requires no_overlap: \separated(SPAN(to, size), SPAN(from, size));
    assigns to[0 .. size - 1]; */
void byte_memcpy(uint8_t *to, const uint8_t *from, size_t size);

/*@ requires target: \valid(SPAN(to, size));
    assigns to[0 .. size - 1]; */
void byte_memset(uint8_t *to, int value, size_t size);

#define memcpy byte_memcpy
#define memset byte_memset
