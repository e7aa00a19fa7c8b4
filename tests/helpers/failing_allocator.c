/* Preloaded, it fails allocation number FAIL_ALLOCATION of that one process. With 0 it fails none,
 * and leaves their count in the file that ALLOCATION_COUNT names. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static atomic_long made;
static long doomed;
static pid_t owner;

__attribute__((constructor)) static void begin(void)
{
    const char *number = getenv("FAIL_ALLOCATION");
    doomed = number ? strtol(number, NULL, 10) : 0;
    unsetenv("LD_PRELOAD");
    owner = getpid();
}

__attribute__((destructor)) static void end(void)
{
    const char *path = getenv("ALLOCATION_COUNT");
    FILE *file = path && !doomed && getpid() == owner ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%ld", (long)made);
        fclose(file);
    }
}

static bool fails(void)
{
    if (!owner || ++made != doomed || getpid() != owner)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return fails() ? NULL : __libc_realloc(old, size);
}
