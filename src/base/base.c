#include "base/base.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

void invariant_failed(const char *file, int line)
{
    say("internal error at %s:%d; please report it", file, line);
    say_settle();
    __builtin_trap(); /* abort() needs system calls that the jails do not have */
}

static _Noreturn void end_for_memory(void)
{
    say("the host is out of memory");
    say_settle();
    _exit(EXIT_OWN_FAILURE);
}

static void *or_exit(void *memory)
{
    if (!memory)
        end_for_memory();
    return memory;
}

void end_if_out_of_memory(void)
{
    if (errno == ENOMEM || errno == ENOBUFS)
        end_for_memory();
}

void *allocate(size_t count, size_t size)
{
    return or_exit(calloc(MAX(count, 1), size));
}

void *reallocate(void *old, size_t count, size_t size)
{
    return or_exit(reallocarray(old, MAX(count, 1), size));
}

char *copy_string(const char *text)
{
    return or_exit(strdup(text));
}
