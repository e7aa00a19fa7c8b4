/* Preloaded, it fails one allocation or one system call of that one process. It does so in libc,
 * because a jail kills a process whose call a tracer has changed. The file that FAULT_TALLY names
 * says which is to fail, and keeps their count even if the process is killed. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
long syscall(long number, ...); /* its header would declare what is defined below */

enum kind {
    ALLOCATIONS,
    SYSTEM_CALLS
};

static struct tally {
    long kind;
    long doomed; /* 0 for none */
    atomic_long made;
    char failed[16];
} * tally;

static _Thread_local bool is_spared;
static int (*real_getaddrinfo)(const char *, const char *, const void *, void *);
static void *(*real_getpwuid)(unsigned);
static void *(*real_seccomp_init)(unsigned);
static void (*real_seccomp_release)(void *);

static void spare_child(void)
{
    tally = NULL;
}

__attribute__((constructor)) static void begin(void)
{
    const long read_and_write = 3, shared = 1;
    const char *path = getenv("FAULT_TALLY");
    int fd = path ? open(path, O_RDWR) : -1;
    long address = syscall(SYS_mmap, 0, sizeof *tally, read_and_write, shared, fd, 0);
    if (address == -1 || pthread_atfork(NULL, NULL, spare_child) != 0)
        abort();
    syscall(SYS_close, fd);
    real_getaddrinfo = dlsym(RTLD_NEXT, "getaddrinfo");
    real_getpwuid = dlsym(RTLD_NEXT, "getpwuid");
    real_seccomp_init = dlsym(RTLD_NEXT, "seccomp_init");
    real_seccomp_release = dlsym(RTLD_NEXT, "seccomp_release");
    mallopt(M_TOP_PAD, 0); /* so that no slack in the heap hides a need to grow it */
    unsetenv("LD_PRELOAD");
    tally = (struct tally *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool fails(enum kind kind, const char *name, int error)
{
    if (!tally || is_spared || tally->kind != kind || ++tally->made != tally->doomed)
        return false;
    memcpy(tally->failed, name, strlen(name));
    errno = error;
    return true;
}

void *malloc(size_t size)
{
    return fails(ALLOCATIONS, "malloc", ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails(ALLOCATIONS, "calloc", ENOMEM) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return fails(ALLOCATIONS, "realloc", ENOMEM) ? NULL : __libc_realloc(old, size);
}

/* glibc's name services crash or stay broken after some failed allocations, so each of their calls
 * counts as one. */
int getaddrinfo(const char *name, const char *service, const void *hints, void *found);
int getaddrinfo(const char *name, const char *service, const void *hints, void *found)
{
    const int eai_memory = -10;
    if (fails(ALLOCATIONS, "getaddrinfo", ENOMEM))
        return eai_memory;
    is_spared = true;
    int outcome = real_getaddrinfo(name, service, hints, found);
    is_spared = false;
    return outcome;
}

void *getpwuid(unsigned user);
void *getpwuid(unsigned user)
{
    if (fails(ALLOCATIONS, "getpwuid", ENOMEM))
        return NULL;
    is_spared = true;
    void *entry = real_getpwuid(user);
    is_spared = false;
    return entry;
}

/* Those of libseccomp cannot fail, as long as the heap need not grow for them. */
static size_t heap_size;

static size_t measure_heap(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.arena + heap.hblkhd;
}

void *seccomp_init(unsigned action);
void *seccomp_init(unsigned action)
{
    is_spared = true;
    heap_size = measure_heap();
    return real_seccomp_init(action);
}

void seccomp_release(void *filter);
void seccomp_release(void *filter)
{
    if (measure_heap() != heap_size)
        __builtin_trap();
    real_seccomp_release(filter);
    is_spared = false;
}

#define MAY_FAIL(function, call, error)                                                        \
    long function(long a, long b, long c, long d, long e, long f);                             \
    long function(long a, long b, long c, long d, long e, long f)                              \
    {                                                                                          \
        return fails(SYSTEM_CALLS, #call, error) ? -1 : syscall(SYS_##call, a, b, c, d, e, f); \
    }

/* Those that are left out cannot fail on a descriptor that is open. */
MAY_FAIL(read, read, ENOMEM)
MAY_FAIL(recvmsg, recvmsg, ENOMEM)
MAY_FAIL(write, write, ENOBUFS)
MAY_FAIL(writev, writev, ENOBUFS)
MAY_FAIL(sendmsg, sendmsg, ENOMEM)
MAY_FAIL(connect, connect, ENOBUFS)
MAY_FAIL(setsockopt, setsockopt, ENOMEM)
MAY_FAIL(socket, socket, EMFILE)
MAY_FAIL(socketpair, socketpair, EMFILE)
MAY_FAIL(accept4, accept4, EMFILE)
MAY_FAIL(mmap64, mmap, ENOMEM)
MAY_FAIL(epoll_ctl, epoll_ctl, ENOMEM)
#ifdef SYS_epoll_wait
MAY_FAIL(epoll_wait, epoll_wait, EINTR)
#endif
