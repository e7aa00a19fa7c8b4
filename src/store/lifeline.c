#include "store/lifeline.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/home.h"

#define PIPE_NAME "lifeline"

bool lifeline_open(struct lifeline *lifeline, const char *name, struct error *error)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (!path_join(folder, "agents", name, error) ||
        !home_directory(HOME_STATE, folder, path, error))
        return false;
    if ((lifeline->directory = open_directory(AT_FDCWD, path)) < 0)
        return fail_errno(error, "cannot open %s", path);
    lifeline_take_turn(lifeline);
    return true;
}

/* Without a limit, since the other may be pulling an image. */
void lifeline_take_turn(struct lifeline *lifeline)
{
    if (flock(lifeline->directory, LOCK_EX | LOCK_NB) == 0)
        return;
    notify("waiting for another call, which is starting or ending this sandbox");
    flock(lifeline->directory, LOCK_EX);
}

void lifeline_end_turn(struct lifeline *lifeline)
{
    flock(lifeline->directory, LOCK_UN);
}

/* Each holder shares a lock on it, which the kernel drops together with its end of the pipe. */
static bool has_other_holders(int held)
{
    return flock(held, LOCK_EX | LOCK_NB) < 0;
}

/* We hold it before we look for others. If there are any, it has not been without a holder. */
enum lifeline_state lifeline_join(struct lifeline *lifeline)
{
    AUTO_CLOSE int held = openat(lifeline->directory, PIPE_NAME, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (held < 0)
        return LIFELINE_UNUSED;
    if (!has_other_holders(held))
        return LIFELINE_ABANDONED;
    flock(held, LOCK_SH);
    lifeline->held = take_fd(&held);
    return LIFELINE_SHARED;
}

int lifeline_create(struct lifeline *lifeline, struct error *error)
{
    const int flags = O_NONBLOCK | O_CLOEXEC;
    AUTO_CLOSE int sandboxes = -1;
    unlinkat(lifeline->directory, PIPE_NAME, 0);
    if (mkfifoat(lifeline->directory, PIPE_NAME, 0600) < 0 ||
        (sandboxes = openat(lifeline->directory, PIPE_NAME, O_RDONLY | flags)) < 0 ||
        (lifeline->held = openat(lifeline->directory, PIPE_NAME, O_WRONLY | flags)) < 0 ||
        flock(lifeline->held, LOCK_SH) < 0) {
        error_set_errno(error, "cannot make a pipe in Bulkhead's state directory");
        return -1;
    }
    return take_fd(&sandboxes);
}

enum lifeline_state lifeline_let_go(struct lifeline *lifeline)
{
    AUTO_CLOSE int held = take_fd(&lifeline->held);
    bool has_no_reader = poll(&(struct pollfd){.fd = held}, 1, 0) > 0;
    if (held < 0 || has_no_reader)
        return LIFELINE_UNUSED;
    return has_other_holders(held) ? LIFELINE_SHARED : LIFELINE_ABANDONED;
}

void lifeline_close(struct lifeline *lifeline)
{
    close_fd(&lifeline->held);
    close_fd(&lifeline->directory);
}
