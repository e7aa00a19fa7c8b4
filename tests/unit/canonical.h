/* The two shapes that may be written to a tap, checked by code that shares nothing with the gate.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* NULL if the record has one of them; else what is wrong with it. */
const char *canonical_complaint(const uint8_t *record, size_t size, size_t mtu);
