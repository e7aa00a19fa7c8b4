/* What the host must do once the guest has reached each phase. The guest may be several phases
 * ahead, or may skip some, but the duties are done in their order and none is left out. */
#include <fcntl.h>
#include <unistd.h>

#include "job/relay.h"
#include "job/stdio_relays.h"
#include "supervisor/run.h"

enum progress {
    DONE,
    NOT_YET,
    FAILED
};

static int save_image(const void *context)
{
    const struct sandbox_plan *plan = context;
    struct error error;
    if (image_import_root(STDIN_FILENO, plan->saved_image, &plan->image, &error))
        return 0;
    say("%s", error.text);
    return 1;
}

bool run_start_saver(struct run *run, struct error *error)
{
    AUTO_CLOSE int in = -1, errors = helper_prepare(&run->saver, &run->session.loop, error);
    if (errors < 0 || !make_pipe(&in, &run->root_fd))
        return fail_errno(error, "cannot make a pipe");
    const struct spawn spawn = {.argv = (const char *[]){"the import", NULL},
                                .fds = (int[]){in, -1, errors},
                                .fd_count = 3,
                                .run = save_image,
                                .context = run->plan};
    return child_spawn(&spawn, &run->saver.child, error) && helper_watch(&run->saver, error);
}

/* That takes as long as the workspace is large, so it does not count as booting. The builder only
 * sees its stream end when the packer fails, so the packer's reason is waited for. */
static enum progress await_layer(struct run *run, struct error *error)
{
    if (plan_origin(run->plan) || !run->plan->session.job.has_layer)
        return DONE;
    timer_stop(&run->boot_timeout);
    layer_go_ahead(&run->layer);
    if (!run->layer.builder.ended || !run->session.packer.ended)
        return NOT_YET;
    timer_start(&run->session.loop, &run->boot_timeout, BOOT_TIMEOUT_MS);
    return layer_finish(&run->layer, error) ? DONE : FAILED;
}

/* Through a pipe, since the loop cannot wait for a file. */
static bool attach_copies(struct run *run, struct error *error)
{
    static struct relay relay = {.done = -1};
    int fd = relay_input(&relay, run->plan->copies_fd, error);
    if (fd >= 0)
        channel_attach(&run->session.guest.channel, STREAM_COPIES, STREAM_SENDS, fd);
    return fd >= 0;
}

static enum progress hand_over_job(struct run *run, struct error *error)
{
    if (!boot_keep_template(&run->boot, error))
        return FAILED;
    enum progress layer = await_layer(run, error);
    if (layer != DONE)
        return layer;
    if (!session_hand_over_job(&run->session, error) ||
        (job_has_copies(&run->plan->session.job) && !attach_copies(run, error)))
        return FAILED;
    if (run->root_fd >= 0)
        channel_attach(&run->session.guest.channel, STREAM_ROOT, STREAM_RECEIVES,
                       take_fd(&run->root_fd));
    return run_wake_resumed(run, error) ? DONE : FAILED;
}

/* The packer writes the manifest last, and without that the files are of no use to `apply`. */
static enum progress keep_sandbox(struct run *run, struct error *error)
{
    if (run->plan->session.job.has_workspace && !run->session.packer.ended)
        return NOT_YET;
    return run_keep(run, error) ? DONE : FAILED;
}

/* The grants end on the guest's word that the setup has. One that never says so runs no command,
 * for all we show of it, and stays under the deadline. */
static enum progress end_setup(struct run *run, struct error *error)
{
    struct guest *guest = &run->session.guest;
    struct grants *grants = &run->supervisor.network.grants;
    if (grants->in_setup) {
        grants_end_setup(grants);
        event_log_write(&run->supervisor.log, "setup-ended",
                        json_pack("{sb}", "succeeded", !guest->setup_failed));
    }
    if (guest->phase != PHASE_SET_UP)
        return DONE;
    if (helper_failed(&run->saver)) {
        helper_explain(&run->saver, "cannot save the image", error);
        return FAILED;
    }
    if (run->plan->saved_image && !run->saver.ended)
        return NOT_YET;
    guest_proceed(guest);
    return DONE;
}

static enum progress detach(struct run *run, struct error *error)
{
    (void)error;
    const struct guest *guest = &run->session.guest;
    if (guest->setup_failed || guest->exec_status)
        return DONE;
    if (run->plan->announce_start)
        run->plan->announce_start();
    if (!run->plan->detach)
        return DONE;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    setsid();
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    dup2(null, stdio_messages_fd());
    run->plan->detach(run->session.outcome);
    return DONE;
}

static enum progress (*const duties[PHASE_FINISHED + 1])(struct run *run, struct error *error) = {
    [PHASE_GREETED] = hand_over_job,
    [PHASE_SETTING_UP] = keep_sandbox,
    [PHASE_SET_UP] = end_setup,
    [PHASE_RUNNING] = detach,
};

bool run_follow_phases(struct run *run, struct error *error)
{
    while (run->phase < PHASE_FINISHED && run->phase <= run->session.guest.phase) {
        enum progress progress = duties[run->phase] ? duties[run->phase](run, error) : DONE;
        if (progress != DONE)
            return progress == NOT_YET;
        run->phase++;
    }
    return true;
}
