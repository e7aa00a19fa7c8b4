/* Errors are one line for a person: what failed, why, and what to do. */
#pragma once

#include "base/base.h"

struct error {
    char text[768];
};

/* The arguments may refer to the error's own text, so that a caller can add context. */
void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Appends the meaning of errno, with a remedy where there is a general one. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)

/* Prints "bulkhead: " and one line, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1);
/* The same, for what is worth knowing but is no failure. */
void notify(const char *format, ...) PRINTF_LIKE(1);
void silence_notices(void);
/* Sends messages to `fd` in place of standard error. */
void say_through(int fd);
/* Before a sudden end: gives whoever reads that a moment to pass them on. */
void say_settle(void);
