#include "supervisor/helper.h"

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>

static bool listener_read(struct listener *listener)
{
    struct tail *tail = &listener->tail;
    bool goes_on = tail_read(tail, listener->watch.fd);
    size_t count = MIN(tail->fresh, listener->copy_room);
    listener->copy_room -= count;
    if (!write_all(listener->copy_fd, tail->bytes + tail->length - tail->fresh, count))
        listener->copy_room = 0;
    return goes_on;
}

static void listener_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    errno = 0;
    if (!listener_read(listener) && errno != EAGAIN)
        watch_close(listener->loop, watch);
}

void listener_open(struct listener *listener, struct loop *loop, int fd)
{
    *listener = (struct listener){.loop = loop, .watch = {.fd = fd, .ready = listener_ready}};
    INVARIANT(set_nonblocking(fd));
    watch_set(loop, &listener->watch, EPOLLIN);
}

void listener_close(struct listener *listener)
{
    enum {
        READS_MAX = 256
    };
    if (!listener->loop)
        return;
    for (int i = 0; i < READS_MAX && listener_read(listener);)
        i++;
    watch_close(listener->loop, &listener->watch);
}

static void helper_exited(struct watch *watch, uint32_t events)
{
    (void)events;
    helper_stop(CONTAINER_OF(watch, struct helper, exit), 0);
}

int helper_prepare(struct helper *helper, struct loop *loop, struct error *error)
{
    int read_end, write_end;
    *helper = (struct helper){.exit = {.fd = -1, .ready = helper_exited}};
    if (!make_pipe(&read_end, &write_end)) {
        error_set_errno(error, "cannot make a pipe");
        return -1;
    }
    listener_open(&helper->errors, loop, read_end);
    return write_end;
}

bool helper_watch(struct helper *helper, struct error *error)
{
    helper->exit.fd = child_exit_fd(&helper->child);
    if (helper->exit.fd < 0)
        return fail_errno(error, "cannot watch a process (Linux 5.3 or later is needed)");
    watch_set(helper->errors.loop, &helper->exit, EPOLLIN);
    return true;
}

void helper_stop(struct helper *helper, int patience_ms)
{
    if (!helper->errors.loop || helper->ended)
        return;
    if (helper->exit.fd >= 0)
        poll(&(struct pollfd){.fd = helper->exit.fd, .events = POLLIN}, 1, patience_ms);
    child_kill(&helper->child);
    watch_close(helper->errors.loop, &helper->exit);
    listener_close(&helper->errors);
    helper->ended = true;
}

bool helper_broke_its_jail(const struct helper *helper)
{
    return helper->ended && WIFSIGNALED(helper->child.status) &&
           WTERMSIG(helper->child.status) == SIGSYS;
}

bool helper_explain(const struct helper *helper, const char *what, struct error *error)
{
    child_explain(&helper->child, &helper->errors.tail, error);
    return fail(error, "%s: %s", what, error->text);
}
