/* An error is one line for a person: what failed, why, and what to do. Its code is for programs. */
#pragma once

#include "base/base.h"

enum error_code {
    ERROR_FAILED, /* for any other cause */
    ERROR_INVALID,
    ERROR_NOT_FOUND,
    ERROR_EXISTS,
    ERROR_NOT_RUNNING,
    ERROR_BUSY,
    ERROR_QUARANTINED,
    ERROR_CONFLICT,
    ERROR_DAMAGED,
    ERROR_NO_SPACE,
    ERROR_LOST, /* with its node */
};

struct error {
    char text[768];
    enum error_code code;
};

/* As in "not-found". */
const char *error_code_name(enum error_code code);

/* The arguments may refer to the error's own text. The code becomes ERROR_FAILED. */
void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Appends the meaning of errno, with a remedy where there is a general one. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts a context and a colon before the text, and keeps the code. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
#define fail_as(error_code, error, ...) \
    (error_set(error, __VA_ARGS__), (error)->code = (error_code), false)
#define fail_within(...) (error_prefix(__VA_ARGS__), false)

/* Prints "bulkhead: " and one line, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1);
/* The same, for what is worth knowing but is no failure. */
void notify(const char *format, ...) PRINTF_LIKE(1);
/* Notices wait, as far as there is room for them, so that they do not land in a program's screen.
 */
void hold_notices(void);
void release_notices(void);
void silence_notices(void);
bool notices_are_shown(void);
/* Sends messages to `fd` in place of standard error. */
void say_through(int fd);
/* Before a sudden end: gives whoever reads that a moment to pass them on. */
void say_settle(void);
