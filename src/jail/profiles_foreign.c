/* The jails of other people's programs. Each is entered before the program is executed. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "jail/profile.h"

#define OPEN_MODE (O_ACCMODE | O_CREAT | O_TRUNC | __O_TMPFILE)
#define PROCESS_SHAPE                                                                          \
    (CLONE_THREAD | CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | \
     CLONE_NEWUTS | CLONE_NEWCGROUP)

/* Absent on purpose, since Landlock before ABI 6 leaves some of them open: chmod, chown, truncate,
 * extended attributes, sockets, signals to others (F_SETOWN too) and new processes. */
static const struct permit dynamic_program[] = {
    /* Called from a thread, it would leave a process that does not die with the supervisor. */
    {"execve", "starts the program, once", {ARG_BITS(3, UINT64_MAX, EXEC_KEY)}},
    {"openat", "opens granted files to read", {ARG_BITS(2, OPEN_MODE & ~O_DIRECTORY, O_RDONLY)}},
    {"openat", "opens granted devices", {ARG_BITS(2, OPEN_MODE & ~O_DIRECTORY, O_RDWR)}},
    {"access", "looks for files", ANY_ARGUMENTS},
    {"faccessat", "looks for files", ANY_ARGUMENTS},
    {"faccessat2", "looks for files", ANY_ARGUMENTS},
    {"newfstatat", "looks at files", ANY_ARGUMENTS},
    {"fstat", "looks at files", ANY_ARGUMENTS},
    {"statx", "looks at files", ANY_ARGUMENTS},
    {"fstatfs", "looks at files", ANY_ARGUMENTS},
    {"readlink", "resolves paths", ANY_ARGUMENTS},
    {"readlinkat", "resolves paths", ANY_ARGUMENTS},
    {"getcwd", "resolves paths", ANY_ARGUMENTS},
    {"read", "input", ANY_ARGUMENTS},
    {"pread64", "input", ANY_ARGUMENTS},
    {"lseek", "input and output", ANY_ARGUMENTS},
    {"write", "output", ANY_ARGUMENTS},
    {"writev", "output", ANY_ARGUMENTS},
    {"close", "releases descriptors", ANY_ARGUMENTS},
    {"dup", "copies descriptors", ANY_ARGUMENTS},
    {"fcntl", "copies descriptors", {ARG_IS(1, F_DUPFD_CLOEXEC)}},
    {"fcntl", "descriptor flags", {ARG_IS(1, F_GETFD)}},
    {"fcntl", "descriptor flags", {ARG_IS(1, F_SETFD)}},
    {"fcntl", "descriptor flags", {ARG_IS(1, F_GETFL)}},
    {"fcntl", "descriptor flags", {ARG_IS(1, F_SETFL)}},
    {"brk", "memory", ANY_ARGUMENTS},
    {"mmap", "private memory", {MAPS_PRIVATELY}},
    {"mmap", "files that it has open", {MAPS_A_FILE}},
    {"mprotect", "memory", ANY_ARGUMENTS},
    {"mremap", "memory", ANY_ARGUMENTS},
    {"munmap", "memory", ANY_ARGUMENTS},
    {"madvise", "memory", ANY_ARGUMENTS},
    {"sysinfo", "sizes its caches", ANY_ARGUMENTS},
    {"clone",
     "threads, but no processes or namespaces",
     {ARG_BITS(0, PROCESS_SHAPE, CLONE_THREAD)}},
    {"arch_prctl", "thread-local storage", ANY_ARGUMENTS},
    {"set_tid_address", "threads", ANY_ARGUMENTS},
    {"set_robust_list", "threads", ANY_ARGUMENTS},
    {"rseq", "threads", ANY_ARGUMENTS},
    {"futex", "threads", ANY_ARGUMENTS},
    {"sched_yield", "threads", ANY_ARGUMENTS},
    {"sched_getaffinity", "counts processors", ANY_ARGUMENTS},
    {"rt_sigaction", "its own signals", ANY_ARGUMENTS},
    {"rt_sigprocmask", "its own signals", ANY_ARGUMENTS},
    {"rt_sigtimedwait", "its own signals", ANY_ARGUMENTS},
    {"rt_sigreturn", "its own signals", ANY_ARGUMENTS},
    {"sigaltstack", "its own signals", ANY_ARGUMENTS},
    {"tgkill", "signals its own threads", {ARG_IS(0, OWN_PID)}},
    {"prlimit64", "reads its own limits", {ARG_IS(0, 0), ARG_NULL(2)}},
    {"getpid", "its identity", ANY_ARGUMENTS},
    {"gettid", "its identity", ANY_ARGUMENTS},
    {"getuid", "its identity", ANY_ARGUMENTS},
    {"geteuid", "its identity", ANY_ARGUMENTS},
    {"getgid", "its identity", ANY_ARGUMENTS},
    {"getegid", "its identity", ANY_ARGUMENTS},
    {"uname", "the kernel's version", ANY_ARGUMENTS},
    {"getrandom", "randomness", ANY_ARGUMENTS},
    {"clock_gettime", "time", ANY_ARGUMENTS},
    {"gettimeofday", "time", ANY_ARGUMENTS},
    {"clock_nanosleep", "time", ANY_ARGUMENTS},
    {"restart_syscall", "resumes a wait after a stop", ANY_ARGUMENTS},
    {"exit", "ends a thread", ANY_ARGUMENTS},
    {"exit_group", "ends", ANY_ARGUMENTS},
    {0},
};

/* No memfd_create, since no limit counts what a memfd holds. */
static const struct permit qemu[] = {
    {"ioctl",
     "drives KVM",
     {ARG_BITS(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, KVMIO << _IOC_TYPESHIFT)}},
    {"openat",
     "tries out shared memory as it starts",
     {ARG_IS(2, O_RDWR | O_CREAT | O_EXCL), ARG_IS(3, 0600)}},
    {"ftruncate", "tries out shared memory as it starts", ANY_ARGUMENTS},
    {"readv", "disks and channels", ANY_ARGUMENTS},
    {"preadv", "disks", ANY_ARGUMENTS},
    {"pwrite64", "the scratch disk", ANY_ARGUMENTS},
    {"pwritev", "the scratch disk", ANY_ARGUMENTS},
    {"fdatasync", "a scratch disk that is kept", ANY_ARGUMENTS},
    /* Any other use of KEEP_SIZE takes room past the limit on a file's size. */
    {"fallocate",
     "gives back what the guest discards",
     {ARG_IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)}},
    {"fallocate",
     "writes zeros, within the limit on a file's size",
     {ARG_BITS(1, ~(unsigned)FALLOC_FL_ZERO_RANGE, 0)}},
    {"sendmsg", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"recvmsg", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"getsockname", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"getpeername", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"getsockopt", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"shutdown", "Unix sockets that it was given", ANY_ARGUMENTS},
    {"eventfd2", "its event loop, and ring notifications", ANY_ARGUMENTS},
    {"signalfd4", "its event loop", ANY_ARGUMENTS},
    {"pipe2", "its event loop", ANY_ARGUMENTS},
    {"poll", "its event loop", ANY_ARGUMENTS},
    {"ppoll", "its event loop", ANY_ARGUMENTS},
    {"epoll_create1", "its event loop", ANY_ARGUMENTS},
    {"epoll_ctl", "its event loop", ANY_ARGUMENTS},
    {"epoll_wait", "its event loop", ANY_ARGUMENTS},
    {"epoll_pwait", "its event loop", ANY_ARGUMENTS},
    {"rt_sigpending", "leaves KVM_RUN", ANY_ARGUMENTS},
    {"membarrier", "RCU", ANY_ARGUMENTS},
    {"prctl", "names its threads", {ARG_IS(0, PR_SET_NAME)}},
    {"prctl", "sharpens its timers", {ARG_IS(0, PR_SET_TIMERSLACK)}},
    {"prctl", "adds its own filter", {ARG_IS(0, PR_SET_NO_NEW_PRIVS)}},
    {"seccomp", "adds its own filter", ANY_ARGUMENTS},
    {0},
};

/* QEMU 7.2 passes descriptors only over a socket that it has connected itself, and a real connect
 * could reach any Unix socket of the user's. So its socket() "returns" descriptor 0, where the
 * connection to the gate already is. */
static const struct permit qemu_connects[] = {
    {"socket", "gives descriptor 0", {ARG_IS(0, AF_UNIX), ARG_IS(1, SOCK_STREAM | SOCK_CLOEXEC)}},
    {"connect", "does nothing", {ARG_IS(0, 0)}},
    {0},
};

static const struct permit sqfstar[] = {
    {"openat",
     "creates the image",
     {ARG_BITS(2, O_ACCMODE, O_RDWR), ARG_BITS(3, S_ISUID | S_ISGID, 0)}},
    {"ftruncate", "pads the image", ANY_ARGUMENTS},
    {"umask", "sets the image's mode", ANY_ARGUMENTS},
    {0},
};

static const struct permit git[] = {
    {"chdir", "finds the top of the repository", ANY_ARGUMENTS},
    {"getdents64", "lists directories", ANY_ARGUMENTS},
    {0},
};

const struct jail_profile jail_vmm = {
    .name = "vmm",
    .permits = {dynamic_program, qemu},
    .feigned = qemu_connects,
    .foreign = true,
    .opens_files = true,
    .max_files = 1024,
    .max_data = 2 * GIB, /* translated code, arenas, and the stacks of 64 threads for disks */
};

const struct jail_profile jail_sqfstar = {
    .name = "sqfstar",
    .permits = {dynamic_program, sqfstar},
    .foreign = true,
    .opens_files = true,
    .writes_here = true,
    .max_files = 64,
    .max_data = 8 * GIB,
};

const struct jail_profile jail_git = {
    .name = "git",
    .permits = {dynamic_program, git},
    .foreign = true,
    .opens_files = true,
    .max_files = 512,
    .max_data = 4 * GIB,
};

const struct jail_profile jail_gpgv = {
    .name = "gpgv",
    .permits = {dynamic_program},
    .foreign = true,
    .opens_files = true,
    .max_files = 64,
    .max_data = GIB,
};
