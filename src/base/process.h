/* Child processes. Each gets a session of its own and dies with its parent. */
#pragma once

#include "base/home.h"

enum {
    SPAWN_FDS_MAX = 64
};

struct spawn {
    const char *const *argv; /* argv[0] is the program's path */
    const char *name;        /* what it is told that it is called, if not that path */
    const char *const *env;  /* NULL: ours */
    const int *fds;          /* the child gets fds[i] as descriptor i; -1 gives /dev/null */
    size_t fd_count;
    const char *directory;
    bool (*before_exec)(const void *context, struct error *error);
    /* If set, it is called in place of execve(). */
    int (*execute)(const char *program, char *const *argv, char *const *env);
    /* If set, the child runs this in place of a program, and exits with what it returns. */
    int (*run)(const void *context);
    const void *context;
};

struct child {
    pid_t pid; /* 0 when there is none, or once it is reaped */
    int status;
};

/* Call it from the main thread: the kernel ends the child when the calling thread ends. */
MUST_CHECK bool child_spawn(const struct spawn *spawn, struct child *child, struct error *error);
/* A descriptor that becomes readable when the child ends. Sets errno. */
int child_exit_fd(const struct child *child);
/* True if it exited with 0. */
bool child_wait(struct child *child);
void child_kill(struct child *child);
/* Stops it, which it cannot refuse, and waits a little until all its threads have. */
void child_freeze(const struct child *child);
void child_thaw(const struct child *child);

/* The end of what a child printed, which is where its complaint usually is. */
struct tail {
    char bytes[8192]; /* half of it holds a kernel's panic */
    size_t length;
    size_t fresh; /* of those, from the last read */
};

/* One read from `fd`. False at the end of input. */
bool tail_read(struct tail *tail, int fd);
/* The last line that holds `needle` and is not blank, or "". */
const char *tail_line(const struct tail *tail, const char *needle, char *out, size_t capacity);
/* Says why a child ended badly, in its own words if it left any. */
void child_explain(const struct child *child, const struct tail *tail, struct error *error);

/* Collects the child's standard error from `errors_fd`, and its standard output from `output_fd`
 * unless that is -1, then waits for it. */
MUST_CHECK bool child_finish(struct child *child, int output_fd, struct buffer *output,
                             int errors_fd, struct error *error);
/* Runs a program to its end. It fills in descriptors 1 and 2, except that 1 is left as given
 * when `output` is NULL. */
MUST_CHECK bool child_run(const struct spawn *spawn, struct buffer *output, struct error *error);
/* Finds a tool and runs it unjailed, so only on input that we trust. */
MUST_CHECK bool tool_run(const struct tool *tool, const char *const *arguments,
                         const char *directory, struct buffer *output, struct error *error);
