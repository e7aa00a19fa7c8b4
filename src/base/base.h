/* The few macros and helpers that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* For our own bugs, never for bad input. Stays on in release builds. */
#define INVARIANT(condition) ((condition) ? (void)0 : invariant_failed(__FILE__, __LINE__))
_Noreturn void invariant_failed(const char *file, int line);

/* The status for Bulkhead's own failures, apart from any that a command is likely to use. */
enum {
    EXIT_OWN_FAILURE = 125
};

/* Every table is bounded, so running out of memory is the host's trouble: these end the process,
 * and with it the sandbox. */
void *allocate(size_t count, size_t size);
void *reallocate(void *old, size_t count, size_t size);
char *copy_string(const char *text);
/* The same for a call that has failed, where the caller would take that for its peer's end. */
void end_if_out_of_memory(void);

static inline void free_at_exit(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE __attribute__((cleanup(free_at_exit)))
