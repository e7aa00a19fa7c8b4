#include "init/freeze.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "init/connections.h"
#include "init/system.h"
#include "init/tunnels.h"

static unsigned freezes_unanswered;
static bool holds_still, is_frozen;

bool disks_are_frozen(void)
{
    return is_frozen;
}

static bool command_disk(const char *serial, unsigned long command)
{
    AUTO_CLOSE int top = open_directory(OUTER_ROOT_FD, serial);
    return top < 0 || ioctl(top, command, 0) == 0;
}

/* Each is mounted under its serial number. */
static bool set_frozen(bool frozen)
{
    unsigned long command = frozen ? FIFREEZE : FITHAW;
    if (frozen == is_frozen)
        return true;
    bool all_did = command_disk(SERIAL_SCRATCH, command);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        all_did &= command_disk(volume_serial(i), command);
    is_frozen = frozen;
    return all_did;
}

static int discard_input(const void *context)
{
    (void)context;
    static char bytes[64 * KIB];
    fcntl(STDIN_FILENO, F_SETFL, 0);
    while (read(STDIN_FILENO, bytes, sizeof bytes) > 0)
        continue;
    return 0;
}

/* The earlier command goes on in the background, where its output must not hold it up. */
static void discard_output(int *fd)
{
    struct child child;
    struct error ignored;
    const struct spawn spawn = {
        .argv = (const char *[]){"a reader", NULL}, .fds = fd, .fd_count = 1, .run = discard_input};
    if (*fd >= 0)
        (void)!child_spawn(&spawn, &child, &ignored);
    close_fd(fd);
}

/* The old host has read all that was sent, and the new one knows nothing of any stream. The earlier
 * command's input stays open, since its end would pass for the end of the data. */
static void renew_streams(struct worker *worker)
{
    struct channel *channel = &worker->channel;
    const struct job *job = &worker->job;
    int in = channel_detach(channel, STREAM_STDIN), out = channel_detach(channel, STREAM_STDOUT),
        errors = channel_detach(channel, STREAM_STDERR);
    for (enum stream_id id = 0; id < STREAM_COUNT; id++)
        close_fd(&(int){channel_detach(channel, id)});
    tunnels_forget();
    if (worker->adopts_command) {
        channel_attach(channel, STREAM_STDOUT, STREAM_SENDS, take_fd(&out));
        if (!job->merge_output && !job->has_terminal)
            channel_attach(channel, STREAM_STDERR, STREAM_SENDS, take_fd(&errors));
        if (job->has_stdin)
            channel_attach(channel, STREAM_STDIN, STREAM_RECEIVES,
                           in >= 0 ? in : open("/dev/null", O_WRONLY | O_CLOEXEC));
    } else {
        worker->terminal = -1;
    }
    discard_output(&out);
    discard_output(&errors);
    worker_expect_files(worker);
}

/* A job without a command adopts the one that runs. What only waited makes way. */
static void take_over(struct worker *worker, const struct job *job)
{
    bool only_waited = worker->job.argv.count == 0 && !worker->adopts_command;
    if (only_waited && worker->task.pid)
        kill(worker->task.pid, SIGKILL);
    worker->adopts_command = job->argv.count == 0 && !only_waited;
    worker->adopted = worker->task;
    worker->task = (struct child){0};
    worker->was_resumed = true;
    job_free(&worker->job);
    worker->job = *job;
    renew_streams(worker);
}

void freeze_take_message(struct worker *worker, const struct guest_message *message)
{
    if (message->type == GUEST_FREEZE) {
        freezes_unanswered++;
        holds_still = true;
    } else if (message->type == GUEST_CONTINUE) {
        holds_still = false;
    } else if (message->type == GUEST_THAW || message->type == GUEST_HALT) {
        set_frozen(false);
    } else if (message->type == GUEST_JOB) {
        holds_still = false;
        take_over(worker, &message->job);
    }
}

static void wake_with_new_host(struct worker *worker)
{
    struct error error;
    bool is_well = system_set_clock_and_seed(&worker->job, &error);
    set_frozen(false);
    connections_reset();
    if (!is_well || !system_take_name(&worker->job, &error))
        worker_finish(worker, false, &error);
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_AWAKE});
}

/* Nothing is on its way through the channel while the guest is saved, so any host can go on. */
void freeze_if_asked(struct worker *worker)
{
    while (freezes_unanswered > 0) {
        struct guest_message frozen = {.type = GUEST_FROZEN};
        if (holds_still) {
            connections_prepare();
            frozen.exit_code = !set_frozen(true);
        }
        for (; freezes_unanswered > 0; freezes_unanswered--)
            guest_message_send(&worker->channel, &frozen);
        worker->awaits_resume = true;
        while (holds_still && freezes_unanswered == 0 && !worker->channel.closed)
            channel_serve_alone(&worker->channel);
        worker->awaits_resume = false;
        if (worker->was_resumed)
            wake_with_new_host(worker);
    }
}
