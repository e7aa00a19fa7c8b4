/* bulkhead-init: process 1 of the guest. It runs one job, from the workspace to the results. */
#include <poll.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "init/memory.h"
#include "init/network.h"
#include "init/system.h"
#include "init/tasks.h"

enum {
    DRAIN_STEP_MS = 10,
    DRAIN_PATIENCE_MS = 5000
};

static struct loop loop;
static struct channel channel;
static struct job job;
static struct child task; /* the one child that we are waiting for */
static bool command_runs;

static void step(bool busy)
{
    loop_turn(&loop, busy);
    if (channel.closed)
        reboot(RB_AUTOBOOT);
}

static void tell(enum guest_message_type type)
{
    guest_message_send(&channel, &(struct guest_message){.type = (uint8_t)type});
}

static bool take_message(struct channel *from, struct reader *in)
{
    (void)from;
    struct guest_message message;
    if (!guest_message_decode(in, job.argv.count == 0, &message))
        return false;
    if (message.type == GUEST_JOB)
        job = message.job;
    if (message.type == GUEST_SIGNAL && command_runs && task.pid)
        kill(-task.pid, message.signal);
    return true;
}

static void reap(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo ignored;
    while (read(watch->fd, &ignored, sizeof ignored) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == task.pid)
            task = (struct child){.status = status};
}

/* The other end of a new pipe that is joined to a stream. */
static int open_stream(enum stream_id id, enum stream_role role)
{
    int read_end, write_end;
    INVARIANT(make_pipe(&read_end, &write_end));
    fchmod(read_end, 0666); /* so that /dev/stdout opens for users other than root */
    channel_attach(&channel, id, role, role == STREAM_SENDS ? read_end : write_end);
    return role == STREAM_SENDS ? write_end : read_end;
}

/* Closes `fds` here. */
static bool start_task(int (*run)(const void *), int fds[3], struct error *error)
{
    const struct spawn spawn = {.argv = (const char *const *)job.argv.items,
                                .fds = fds,
                                .fd_count = 3,
                                .directory = WORKSPACE,
                                .run = run,
                                .context = &job};
    bool started = child_spawn(&spawn, &task, error);
    for (size_t i = 0; i < 3; i++)
        close_fd(&fds[i]);
    return started;
}

static bool copy_files(int (*run)(const void *), int in, int out, struct error *error)
{
    AUTO_CLOSE int errors = -1;
    int fds[] = {in, out, -1};
    INVARIANT(make_pipe(&errors, &fds[STDERR_FILENO]));
    if (!start_task(run, fds, error))
        return false;
    while (task.pid)
        step(false);
    struct tail tail = {0};
    tail_read(&tail, errors);
    child_explain(&task, &tail, error);
    return task.status == 0;
}

static bool run_command(int stdin_fd, struct error *error)
{
    int fds[] = {stdin_fd, open_stream(STREAM_STDOUT, STREAM_SENDS), -1};
    fds[STDERR_FILENO] =
        job.merge_output ? dup(fds[STDOUT_FILENO]) : open_stream(STREAM_STDERR, STREAM_SENDS);
    if (!start_task(task_run_command, fds, error))
        return false;
    tell(GUEST_STARTED);
    for (command_runs = true; task.pid;)
        step(false);
    command_runs = false;
    /* What it left running would hold its output open. */
    kill(-1, SIGKILL);
    struct guest_message exited = {.type = GUEST_EXITED};
    exited.signal = WIFSIGNALED(task.status) ? (uint8_t)WTERMSIG(task.status) : 0;
    exited.exit_code = WIFEXITED(task.status) ? (uint8_t)WEXITSTATUS(task.status) : 0;
    exited.out_of_memory = task.status != 0 && memory_ran_out();
    guest_message_send(&channel, &exited);
    return true;
}

static void drain_network(void)
{
    uint64_t unsent = network_unsent();
    for (int stalled = 0; unsent > 0 && stalled < DRAIN_PATIENCE_MS; stalled += DRAIN_STEP_MS) {
        step(true);
        usleep(DRAIN_STEP_MS * 1000);
        uint64_t now = network_unsent();
        stalled = now < unsent ? 0 : stalled;
        unsent = now;
    }
}

static int stdin_fd = -1, workspace_fd = -1;

/* Data follows the job at once, so its streams must be there before the next frame is read. */
static bool take_first_message(struct channel *from, struct reader *in)
{
    if (!take_message(from, in))
        return false;
    stdin_fd = job.has_stdin ? open_stream(STREAM_STDIN, STREAM_RECEIVES) : -1;
    workspace_fd = job.has_workspace ? open_stream(STREAM_WORKSPACE, STREAM_RECEIVES) : -1;
    from->on_message = take_message;
    return true;
}

static bool run_job(struct error *error)
{
    while (job.argv.count == 0)
        step(false);
    if (!system_set_clock_and_seed(&job, error) || !system_mount_root(error) ||
        !network_configure(error))
        return false;
    memory_end_stalls(&loop);
    if (job.has_workspace && !copy_files(task_unpack_workspace, workspace_fd, -1, error))
        return fail(error, "cannot copy the workspace in: %s", error->text);
    if (!run_command(stdin_fd, error))
        return false;
    if (job.results.count > 0 &&
        !copy_files(task_pack_results, -1, open_stream(STREAM_RESULTS, STREAM_SENDS), error))
        return fail(error, "cannot copy the results out: %s", error->text);
    drain_network();
    tell(GUEST_DONE);
    return true;
}

/* Until the host's side is open the port reads as ended, and only a blocking write waits for it. */
static bool greet(int port)
{
    const uint8_t hello[CHANNEL_HEADER_SIZE + 1] = {FRAME_MESSAGE, 0, 1, 0, 0, 0, GUEST_HELLO};
    return write_all(port, hello, sizeof hello);
}

int main(void)
{
    struct error error;
    if (getpid() != 1) {
        say("bulkhead-init is a part of bulkhead, and runs only inside a sandbox");
        return EXIT_OWN_FAILURE;
    }
    umask(0);
    int port = system_boot(&error);
    if (port < 0) {
        say("%s", error.text);
        reboot(RB_AUTOBOOT);
    }
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    static struct watch reaper = {.ready = reap};
    reaper.fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    INVARIANT(loop_open(&loop) && greet(port));
    watch_set(&loop, &reaper, EPOLLIN);
    channel.message_max = JOB_MESSAGE_MAX;
    channel.on_message = take_first_message;
    channel_open(&channel, &loop, port);
    if (!run_job(&error)) {
        struct guest_message failed = {.type = GUEST_FAILED};
        text_format(failed.text, sizeof failed.text, "%s", error.text);
        guest_message_send(&channel, &failed);
    }
    for (;;)
        step(false);
}
