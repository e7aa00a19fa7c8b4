#include "init/worker.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/containers.h"
#include "init/memory.h"
#include "init/sudo.h"
#include "init/system.h"
#include "init/tasks.h"
#include "init/trust.h"
#include "init/volumes.h"

static bool is_process_one(void)
{
    return getpid() == 1;
}

void worker_step(struct worker *worker, bool busy)
{
    loop_turn(&worker->loop, busy);
    if (worker->after_turn)
        worker->after_turn(worker);
    if (!worker->channel.closed)
        return;
    if (is_process_one())
        reboot(RB_AUTOBOOT);
    if (worker->task.pid)
        kill(-worker->task.pid, SIGKILL);
    _exit(0);
}

/* The other end of a new pipe that is joined to a stream. */
static int open_stream(struct worker *worker, enum stream_id id, enum stream_role role)
{
    int read_end, write_end;
    INVARIANT(make_pipe(&read_end, &write_end));
    fchmod(read_end, 0666); /* so that /dev/stdout opens for users other than root */
    channel_attach(&worker->channel, id, role, role == STREAM_SENDS ? read_end : write_end);
    return role == STREAM_SENDS ? write_end : read_end;
}

static void resize(struct worker *worker, struct window_size size)
{
    ioctl(worker->terminal, TIOCSWINSZ,
          &(struct winsize){.ws_row = size.rows, .ws_col = size.columns});
}

/* Input waits until we have said that the command has started. */
void worker_expect_files(struct worker *worker)
{
    if (job_brings_files(&worker->job))
        worker->files_fd = open_stream(worker, STREAM_WORKSPACE, STREAM_RECEIVES);
    if (job_has_copies(&worker->job))
        worker->copies_fd = open_stream(worker, STREAM_COPIES, STREAM_RECEIVES);
}

static bool take_message(struct channel *channel, struct reader *in)
{
    struct worker *worker = CONTAINER_OF(channel, struct worker, channel);
    struct guest_message message;
    if (!guest_message_decode(in, !worker->has_job || worker->awaits_resume, &message))
        return false;
    if (message.type == GUEST_JOB && !worker->has_job) {
        worker->job = message.job;
        worker->has_job = true;
        worker_expect_files(worker);
    } else if (message.type == GUEST_SIGNAL) {
        if (worker->command_runs && worker->task.pid)
            kill(-worker->task.pid, message.signal);
    } else if (message.type == GUEST_RESIZE) {
        resize(worker, worker->job.window = message.window);
    } else if (message.type == GUEST_PROCEED) {
        worker->may_proceed = true;
    } else if (worker->other_message) {
        worker->other_message(worker, &message);
    }
    return true;
}

static void reap(struct watch *watch, uint32_t events)
{
    (void)events;
    struct worker *worker = CONTAINER_OF(watch, struct worker, reaper);
    struct signalfd_siginfo ignored;
    while (read(watch->fd, &ignored, sizeof ignored) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == worker->task.pid)
            worker->task = (struct child){.status = status};
        if (pid == worker->adopted.pid)
            worker->adopted = (struct child){.status = status};
    }
}

void worker_open(struct worker *worker)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    worker->stdin_fd = worker->stdout_fd = worker->stderr_fd = worker->terminal = -1;
    worker->reaper =
        (struct watch){.fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC), .ready = reap};
    INVARIANT(loop_open(&worker->loop));
    watch_set(&worker->loop, &worker->reaper, EPOLLIN);
}

void worker_await_job(struct worker *worker, int fd)
{
    /* Until the host's side is open a port reads as ended, and only a blocking write waits for it.
     */
    const uint8_t hello[GREETING_SIZE] = {FRAME_MESSAGE,  0, 3, 0, 0, 0, GUEST_HELLO,
                                          GUEST_PROTOCOL, 0};
    if (!write_all(fd, hello, sizeof hello))
        _exit(1);
    worker->channel.message_max = JOB_MESSAGE_MAX;
    worker->channel.on_message = take_message;
    channel_open(&worker->channel, &worker->loop, fd);
    while (!worker->has_job)
        worker_step(worker, false);
}

static bool start_task(struct worker *worker, int (*run)(const void *), const struct errand *errand,
                       const int fds[4], struct error *error)
{
    const struct spawn spawn = {.argv = (const char *[]){"a process in the sandbox", NULL},
                                .fds = fds,
                                .fd_count = 4,
                                .directory = WORKSPACE,
                                .run = run,
                                .context = errand};
    return child_spawn(&spawn, &worker->task, error);
}

/* Closes `in` and `out`. */
static bool copy_files(struct worker *worker, int (*run)(const void *), int in, int out,
                       struct error *error)
{
    AUTO_CLOSE int errors = -1, errors_out = -1;
    const struct errand errand = {.job = &worker->job, .account = &worker->account};
    INVARIANT(make_pipe(&errors, &errors_out));
    bool started = start_task(worker, run, &errand, (int[]){in, out, errors_out, -1}, error);
    close_fd(&in);
    close_fd(&out);
    close_fd(&errors_out);
    if (!started)
        return false;
    while (worker->task.pid)
        worker_step(worker, false);
    struct tail tail = {0};
    tail_read(&tail, errors);
    child_explain(&worker->task, &tail, error);
    return worker->task.status == 0;
}

static bool open_stdio(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    if (!job->has_terminal) {
        worker->stdin_fd = job->has_stdin ? open_stream(worker, STREAM_STDIN, STREAM_RECEIVES) : -1;
        worker->stdout_fd = open_stream(worker, STREAM_STDOUT, STREAM_SENDS);
        worker->stderr_fd = job->merge_output ? dup(worker->stdout_fd)
                                              : open_stream(worker, STREAM_STDERR, STREAM_SENDS);
        return true;
    }
    if (openpty(&worker->terminal, &worker->stdin_fd, NULL, NULL, NULL) < 0)
        return fail_errno(error, "cannot make a terminal in the sandbox");
    resize(worker, job->window);
    worker->stdout_fd = dup(worker->stdin_fd);
    worker->stderr_fd = dup(worker->stdin_fd);
    channel_attach(&worker->channel, STREAM_STDOUT, STREAM_SENDS, dup(worker->terminal));
    if (job->has_stdin)
        channel_attach(&worker->channel, STREAM_STDIN, STREAM_RECEIVES, dup(worker->terminal));
    return true;
}

static void await_task(struct worker *worker, enum guest_message_type type, uint64_t victims_before)
{
    struct statvfs disk;
    for (worker->command_runs = true; worker->task.pid && !worker->was_resumed;)
        worker_step(worker, false);
    worker->command_runs = false;
    if (worker->was_resumed)
        return;
    if (is_process_one())
        kill(-1, SIGKILL);
    int status = worker->task.status;
    const struct guest_message ended = {
        .type = (uint8_t)type,
        .signal = WIFSIGNALED(status) ? (uint8_t)WTERMSIG(status) : 0,
        .exit_code = WIFEXITED(status) ? (uint8_t)WEXITSTATUS(status) : 0,
        .out_of_memory = status != 0 && memory_victims() > victims_before,
        .disk_full =
            status != 0 && statvfs(WORKSPACE, &disk) == 0 && disk.f_bavail * disk.f_frsize < MIB};
    guest_message_send(&worker->channel, &ended);
}

static bool trust_authority(struct job *job, struct error *error)
{
    return trust_install(job->authority.count ? job->authority.items[0] : NULL, &job->env, error);
}

/* Its output goes to standard error, so that standard output is the command's alone. */
static bool run_setup(struct worker *worker, struct error *error)
{
    struct account root;
    const struct errand errand = {&worker->job, &root, &worker->job.setup, false};
    uint64_t victims = memory_victims();
    if (!account_find("", &root, error) ||
        !start_task(worker, task_run_command, &errand,
                    (int[]){-1, worker->stderr_fd, worker->stderr_fd, -1}, error))
        return false;
    await_task(worker, GUEST_SETUP_ENDED, victims);
    if (worker->task.status != 0)
        return true;
    if (worker->job.sends_root)
        trust_withdraw(&worker->job.env);
    if (worker->job.sends_root &&
        !copy_files(worker, task_pack_root, -1, open_stream(worker, STREAM_ROOT, STREAM_SENDS),
                    error))
        return fail(error, "cannot save the image: %s", error->text);
    while (!worker->may_proceed)
        worker_step(worker, false);
    return trust_authority(&worker->job, error);
}

static bool run_command(struct worker *worker, struct error *error)
{
    AUTO_CLOSE int report = -1, report_out = -1;
    const struct errand errand = {&worker->job, &worker->account, &worker->job.argv,
                                  worker->job.has_terminal};
    struct guest_message started = {.type = GUEST_STARTED};
    uint64_t victims = memory_victims();
    INVARIANT(make_pipe(&report, &report_out));
    if (worker->job.argv.count > 0)
        trust_extend_to(&worker->account, &worker->job.env);
    if (!start_task(worker, task_run_command, &errand,
                    (int[]){worker->stdin_fd, worker->stdout_fd, worker->stderr_fd, report_out},
                    error))
        return false;
    close_fd(&report_out);
    close_fd(&worker->stdin_fd);
    close_fd(&worker->stdout_fd);
    close_fd(&worker->stderr_fd);
    INVARIANT(read_fully(report, &started.exit_code, 1) >= 0);
    guest_message_send(&worker->channel, &started);
    if (worker->job.kind == JOB_EXEC && worker->job.is_detached && !started.exit_code)
        worker->task = (struct child){0};
    await_task(worker, GUEST_EXITED, victims);
    return true;
}

static bool take_files(struct worker *worker, const char *what, struct error *error)
{
    bool is_sync = worker->job.kind == JOB_SYNC;
    return copy_files(worker, is_sync ? task_sync : task_unpack_files, worker->files_fd, -1,
                      error) ||
           fail_within(error, "cannot copy %s in", what);
}

static bool send_results(struct worker *worker, struct error *error)
{
    if (worker->job.results.count == 0)
        return true;
    int out = open_stream(worker, STREAM_RESULTS, STREAM_SENDS);
    bool are_changes = worker->job.kind == JOB_CHANGES;
    return copy_files(worker, are_changes ? task_pack_changes : task_pack_results, -1, out,
                      error) ||
           fail_within(error, "cannot copy the results out");
}

static void end_output(struct worker *worker)
{
    channel_wind_down(&worker->channel, STREAM_STDOUT);
    channel_wind_down(&worker->channel, STREAM_STDERR);
}

/* Unless the workspace is on the disk before anything runs, a crash would make the files that the
 * guest never touched look emptied or deleted. */
static bool prepare_sandbox(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    worker->account = (struct account){.group_count = 1};
    if (!trust_authority(&worker->job, error))
        return false;
    if (job->has_layer && !workspace_lay_over_layer(error))
        return false;
    if (job_brings_files(job) && !take_files(worker, "the workspace", error))
        return false;
    if (!volumes_mount(job, error))
        return false;
    if (disk_use() == DISK_KEPT)
        sync();
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_PREPARED});
    return true;
}

static bool take_copies(struct worker *worker, struct error *error)
{
    return !job_has_copies(&worker->job) ||
           copy_files(worker, task_unpack_copies, worker->copies_fd, -1, error) ||
           fail_within(error, "cannot copy the files in");
}

/* Only after the setup, which may have added the user, and whose result may be kept. */
static bool prepare_user(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    if ((job->grants_sudo && !sudo_grant(job->user, error)) ||
        !account_find(job->user, &worker->account, error) ||
        !workspace_hand_over(&worker->account, error) ||
        !volumes_hand_over(job, &worker->account, error))
        return false;
    containers_offer(&worker->loop, job);
    return take_copies(worker, error);
}

/* For a guest that has gone on from saved memory, and whose job is now the new host's. */
static bool run_resumed(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    worker->was_resumed = false;
    if (!trust_authority(&worker->job, error) ||
        !account_find(job->user, &worker->account, error) || !take_copies(worker, error))
        return false;
    if (!worker->adopts_command)
        return open_stdio(worker, error) && run_command(worker, error);
    worker->task = worker->adopted;
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_STARTED});
    await_task(worker, GUEST_EXITED, memory_victims());
    return true;
}

static bool run_main(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    if (!prepare_sandbox(worker, error) || !open_stdio(worker, error))
        return false;
    if (job->setup.count > 0 && !run_setup(worker, error))
        return false;
    if (job->setup.count > 0 && !worker->may_proceed) {
        end_output(worker);
        return true;
    }
    if (!prepare_user(worker, error) || !run_command(worker, error))
        return false;
    while (worker->was_resumed)
        if (!run_resumed(worker, error))
            return false;
    end_output(worker);
    return send_results(worker, error);
}

/* A copy has an empty command, so that every job has the same conversation. */
static bool run_further(struct worker *worker, struct error *error)
{
    const struct job *job = &worker->job;
    /* Taking files out must work whatever the guest has done to /etc/passwd. */
    worker->account = (struct account){.group_count = 1};
    if (job->results.count == 0 && !account_find(job->user, &worker->account, error))
        return false;
    if (job_brings_files(job) && !take_files(worker, "the files", error))
        return false;
    if (!open_stdio(worker, error) || !run_command(worker, error))
        return false;
    end_output(worker);
    return send_results(worker, error);
}

bool worker_run(struct worker *worker, struct error *error)
{
    return worker->job.kind == JOB_MAIN ? run_main(worker, error) : run_further(worker, error);
}

void worker_finish(struct worker *worker, bool done, const struct error *error)
{
    struct guest_message last = {.type = done ? GUEST_DONE : GUEST_FAILED};
    if (!done)
        text_format(last.text, sizeof last.text, "%s", error->text);
    /* Also after a diff: what is applied from it must not be lost here, and so be taken back. */
    bool writes_last = (disk_is_kept() && !worker->job.is_thrown_away) || volumes_are_written();
    if (writes_last && worker->job.kind != JOB_COPY_OUT)
        sync();
    guest_message_send(&worker->channel, &last);
    for (;;)
        worker_step(worker, false);
}
