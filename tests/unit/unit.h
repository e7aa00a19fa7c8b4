/* cmocka, with what it expects to be included before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#undef fail

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Seeded, so that a failure repeats. */
static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32);
}
