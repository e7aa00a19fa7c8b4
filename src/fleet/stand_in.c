#include "fleet/stand_in.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/signals.h"
#include "fleet/listener.h"

struct stand_in {
    const struct stand_in_plan *plan;
    struct loop loop;
    struct channel channel;
    struct job job;
    struct child child;
    struct watch exit, start, lifeline;
    bool has_job, has_started, is_done, is_stopped;
};

static void tell(struct stand_in *self, struct guest_message message)
{
    guest_message_send(&self->channel, &message);
}

static void tell_of_start(struct stand_in *self)
{
    watch_close(&self->loop, &self->start);
    if (self->has_started)
        return;
    self->has_started = true;
    if (self->job.kind == JOB_MAIN)
        tell(self, (struct guest_message){.type = GUEST_PREPARED});
    tell(self, (struct guest_message){.type = GUEST_STARTED});
}

static void command_started(struct watch *watch, uint32_t events)
{
    (void)events;
    tell_of_start(CONTAINER_OF(watch, struct stand_in, start));
}

/* A detached supervisor may still have the pipes open. */
static void child_ended(struct watch *watch, uint32_t events)
{
    (void)events;
    struct stand_in *self = CONTAINER_OF(watch, struct stand_in, exit);
    watch_close(&self->loop, watch);
    child_wait(&self->child);
    int status = self->child.status;
    tell_of_start(self);
    for (enum stream_id id = STREAM_STDOUT; id < STREAM_FIRST_TUNNEL; id++)
        channel_wind_down(&self->channel, id);
    tell(self, (struct guest_message){.type = GUEST_EXITED,
                                      .exit_code = WIFEXITED(status) ? (uint8_t)WEXITSTATUS(status)
                                                                     : EXIT_OWN_FAILURE});
}

static int run_child(const void *context)
{
    const struct stand_in *self = context;
    return self->plan->run(&self->job, self->plan->context);
}

/* A stream has the number of the child's descriptor. */
static bool join_stream(struct stand_in *self, enum stream_id id, enum stream_role role, int *fds)
{
    int ours;
    if (!(role == STREAM_SENDS ? make_pipe(&ours, &fds[id]) : make_pipe(&fds[id], &ours)))
        return false;
    if (id == STREAM_WORKSPACE)
        fcntl(ours, F_SETPIPE_SZ, MIB); /* fewer turns between the processes */
    channel_attach(&self->channel, id, role, ours);
    return true;
}

static bool join_streams(struct stand_in *self, int *fds)
{
    const struct job *job = &self->job;
    bool is_main = job->kind == JOB_MAIN;
    const enum stream_role roles[STREAM_FIRST_TUNNEL] = {
        [STREAM_STDIN] = job->has_stdin ? STREAM_RECEIVES : STREAM_UNUSED,
        [STREAM_STDOUT] = STREAM_SENDS,
        [STREAM_STDERR] = job->merge_output ? STREAM_UNUSED : STREAM_SENDS,
        [STREAM_WORKSPACE] = job->has_workspace ? STREAM_RECEIVES : STREAM_UNUSED,
        [STREAM_RESULTS] = job->results.count > 0 ? STREAM_SENDS : STREAM_UNUSED,
        [STREAM_NODES_MESSAGES] = is_main ? STREAM_SENDS : STREAM_UNUSED,
        [STREAM_NODES_REPORT] = is_main ? STREAM_SENDS : STREAM_UNUSED};
    for (enum stream_id id = 0; id < STREAM_FIRST_TUNNEL; id++)
        if (roles[id] != STREAM_UNUSED && !join_stream(self, id, roles[id], fds))
            return false;
    if (job->merge_output)
        fds[STDERR_FILENO] = fcntl(fds[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    return make_pipe(&self->start.fd, &fds[CHILD_START_FD]);
}

static bool start_child(struct stand_in *self, struct error *error)
{
    int fds[CHILD_FD_COUNT];
    memset(fds, -1, sizeof fds);
    const struct spawn spawn = {.argv = (const char *[]){"the sandbox", NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .run = run_child,
                                .context = self};
    bool is_running = (join_streams(self, fds) || fail_errno(error, "cannot make a pipe")) &&
                      child_spawn(&spawn, &self->child, error);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_fd(&fds[i]);
    if (!is_running)
        return false;
    self->exit.fd = child_exit_fd(&self->child);
    watch_set(&self->loop, &self->exit, EPOLLIN);
    watch_set(&self->loop, &self->start, EPOLLIN);
    if (self->job.kind != JOB_MAIN)
        tell_of_start(self);
    return true;
}

static bool is_passed_on(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
           number == SIGUSR1 || number == SIGUSR2;
}

static bool take_message(struct channel *channel, struct reader *in)
{
    struct stand_in *self = CONTAINER_OF(channel, struct stand_in, channel);
    struct guest_message message, failure = {.type = GUEST_FAILED};
    struct error error;
    if (!guest_message_decode(in, !self->has_job, &message))
        return false;
    if (message.type == GUEST_SIGNAL && self->child.pid > 0 && is_passed_on(message.signal))
        kill(self->child.pid, message.signal);
    if (message.type != GUEST_JOB)
        return true;
    self->job = message.job;
    self->has_job = true;
    if (!start_child(self, &error)) {
        SET_TEXT(failure.text, error.text);
        tell(self, failure);
    }
    return true;
}

static void task_stopped(struct watch *watch, uint32_t events)
{
    (void)events;
    struct stand_in *self = CONTAINER_OF(watch, struct stand_in, lifeline);
    watch_set(&self->loop, watch, 0);
    self->is_stopped = true;
}

static bool has_sent_all(const struct stand_in *self)
{
    for (const struct stream *stream = self->channel.streams;
         stream < self->channel.streams + STREAM_FIRST_TUNNEL; stream++)
        if (stream->role == STREAM_SENDS && !stream_finished(stream))
            return false;
    return self->has_started && self->child.pid == 0;
}

/* Were its pipes closed, the command would get SIGPIPE. Its output is in its log. */
static void discard_output(struct stand_in *self)
{
    static const enum stream_id kept_open[] = {STREAM_STDOUT, STREAM_STDERR, STREAM_NODES_MESSAGES};
    struct pollfd sources[COUNT_OF(kept_open) + 2] = {{self->exit.fd, POLLIN, 0},
                                                      {LIFELINE_FD, POLLIN, 0}};
    char unwanted[16 * KIB];
    for (size_t i = 0; i < COUNT_OF(kept_open); i++)
        sources[i + 2] = (struct pollfd){channel_detach(&self->channel, kept_open[i]), POLLIN, 0};
    channel_free(&self->channel);
    while (poll(sources, COUNT_OF(sources), -1) < 0 || !(sources[0].revents | sources[1].revents))
        for (size_t i = 2; i < COUNT_OF(sources); i++)
            if (sources[i].revents && read(sources[i].fd, unwanted, sizeof unwanted) == 0)
                close_fd(&sources[i].fd);
}

/* A task that is stopped only hangs up, so that the user takes its sandbox for lost. */
void stand_in_serve(const struct stand_in_plan *plan)
{
    AUTO_FREE struct stand_in *self = allocate(1, sizeof *self);
    self->plan = plan;
    self->exit = (struct watch){.fd = -1, .ready = child_ended};
    self->start = (struct watch){.fd = -1, .ready = command_started};
    self->lifeline = (struct watch){.fd = LIFELINE_FD, .ready = task_stopped};
    self->channel.message_max = JOB_MESSAGE_MAX;
    self->channel.on_message = take_message;
    INVARIANT(loop_open(&self->loop));
    channel_open(&self->channel, &self->loop, USER_FD);
    watch_set(&self->loop, &self->lifeline, EPOLLIN);
    tell(self, (struct guest_message){.type = GUEST_HELLO, .version = GUEST_PROTOCOL});
    while (!self->channel.closed && !self->is_stopped) {
        loop_turn(&self->loop, false);
        if (!self->is_done && !self->is_stopped && (self->is_done = has_sent_all(self)))
            tell(self, (struct guest_message){.type = GUEST_DONE});
    }
    if (self->child.pid > 0 && self->has_started && plan->outlives_user && !self->is_stopped)
        discard_output(self);
    else
        channel_free(&self->channel);
    if (self->child.pid > 0)
        kill(self->child.pid, SIGNAL_END_NOW);
    child_wait(&self->child);
    job_free(&self->job);
}
