#include "supervisor/sandbox.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/units.h"
#include "image/store.h"
#include "supervisor/counter_report.h"
#include "supervisor/guest.h"
#include "supervisor/network.h"
#include "supervisor/scratch.h"
#include "supervisor/signals.h"
#include "supervisor/start_event.h"
#include "supervisor/stdio_relays.h"

enum {
    BOOT_PATIENCE_MS = 180 * 1000,
    /* So many interrupts so quickly end a sandbox whose command ignores them. */
    INSISTENT_SIGNALS = 3,
    INSISTENCE_MS = 2000,
    LAST_OUTPUT_PATIENCE_MS = 500,
};

struct sandbox {
    struct sandbox_plan *plan;
    struct outcome *outcome;
    struct loop loop;
    struct event_log log;
    struct network network;
    struct vmm vmm;
    struct guest guest;
    struct helper packer, unpacker;
    int workspace_fd, results_fd; /* our ends of their pipes, until the guest is there */
    struct watch signals;
    struct timer deadline, boot_deadline;
    uint64_t first_interrupt;
    unsigned interrupts;
};

/* The first ending counts. */
static void conclude(struct sandbox *sandbox, enum outcome_kind kind, int code)
{
    if (sandbox->outcome->kind != OUTCOME_PENDING)
        return;
    sandbox->outcome->kind = kind;
    sandbox->outcome->code = code;
}

static void conclude_with_error(struct sandbox *sandbox, const struct error *error)
{
    if (sandbox->outcome->kind == OUTCOME_PENDING)
        sandbox->outcome->error = *error;
    conclude(sandbox, OUTCOME_ERROR, 0);
}

static void deadline_passed(struct timer *timer)
{
    conclude(CONTAINER_OF(timer, struct sandbox, deadline), OUTCOME_TIMEOUT, 0);
}

static void boot_deadline_passed(struct timer *timer)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, boot_deadline);
    struct error error;
    char line[300];
    error_set(&error, "the guest did not boot within %d s; its console's last line: %s",
              BOOT_PATIENCE_MS / 1000,
              tail_line(&sandbox->vmm.console.tail, "", line, sizeof line));
    conclude_with_error(sandbox, &error);
}

static bool is_insistent(struct sandbox *sandbox, int number)
{
    if (number != SIGINT && number != SIGTERM)
        return false;
    if (sandbox->loop.now - sandbox->first_interrupt > INSISTENCE_MS) {
        sandbox->first_interrupt = sandbox->loop.now;
        sandbox->interrupts = 0;
    }
    return ++sandbox->interrupts >= INSISTENT_SIGNALS;
}

static void signal_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, signals);
    for (int number; (number = signals_next(watch->fd, NULL));) {
        if (sandbox->guest.stage != GUEST_RUNNING || is_insistent(sandbox, number))
            conclude(sandbox, OUTCOME_SIGNALLED, number);
        else
            guest_send_signal(&sandbox->guest, number);
    }
}

static bool start_copiers(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_plan *plan = sandbox->plan;
    AUTO_CLOSE int out = -1, in = -1, packer_errors = -1, unpacker_errors = -1;
    if (!make_pipe(&sandbox->workspace_fd, &out) || !make_pipe(&in, &sandbox->results_fd))
        return fail_errno(error, "cannot make a pipe");
    if (plan->job.has_workspace &&
        ((packer_errors = helper_prepare(&sandbox->packer, &sandbox->loop, error)) < 0 ||
         !workspace_start_packing(&plan->workspace, out, packer_errors, &sandbox->packer.child,
                                  error) ||
         !helper_watch(&sandbox->packer, error)))
        return false;
    return plan->job.results.count == 0 ||
           ((unpacker_errors = helper_prepare(&sandbox->unpacker, &sandbox->loop, error)) >= 0 &&
            results_start_unpacking(&plan->results, plan->machine.disk, in, unpacker_errors,
                                    &sandbox->unpacker.child, error) &&
            helper_watch(&sandbox->unpacker, error));
}

static bool start_machine(struct sandbox *sandbox, int image, struct error *error)
{
    const struct sandbox_plan *plan = sandbox->plan;
    const struct gate_config config = {.link = LINK_VHOST_USER, .mtu = MTU_DEFAULT};
    AUTO_CLOSE int scratch = scratch_create(plan->machine.disk, error);
    AUTO_CLOSE int channel = -1, vmms_channel = -1, link = -1, vmms_link = -1;
    if (scratch < 0)
        return false;
    if (!make_socket_pair(SOCK_STREAM, &channel, &vmms_channel) ||
        !make_socket_pair(SOCK_STREAM, &link, &vmms_link))
        return fail_errno(error, "cannot make a socket pair");
    if (!vmm_start(&sandbox->vmm, &sandbox->loop, &plan->machine,
                   (struct vmm_fds){image, scratch, vmms_channel, vmms_link}, error) ||
        !network_start(&sandbox->network, &sandbox->loop, config, -1, &plan->policy, &sandbox->log,
                       error))
        return false;
    network_attach(&sandbox->network, take_fd(&link));
    guest_open(&sandbox->guest, &sandbox->loop, take_fd(&channel));
    return true;
}

static json_t *describe_plan(const struct sandbox_plan *plan, const struct image *image)
{
    /* Not the arguments or the environment, which may hold what a log should not. */
    return json_pack("{so ss ss* so ss so}", "program", json_text(plan->job.argv.items[0]), "image",
                     plan->image_name, "image_digest", image->digest[0] ? image->digest : NULL,
                     "kernel", json_text(plan->machine.kernel.version), "accel",
                     plan->machine.accelerator == ACCEL_KVM ? "kvm" : "tcg", "workspace",
                     plan->job.has_workspace ? json_text(plan->workspace.path) : json_null());
}

static bool start(struct sandbox *sandbox, struct error *error)
{
    struct sandbox_plan *plan = sandbox->plan;
    struct image image;
    if (!loop_open(&sandbox->loop))
        return fail_errno(error, "cannot make an event loop");
    if (!image_open(plan->image_name, &image, error))
        return false;
    AUTO_CLOSE int image_fd = image.fd;
    if (!accelerator_choose(&plan->machine.accelerator, error) ||
        (sandbox->signals.fd = signals_open(error)) < 0)
        return false;
    watch_set(&sandbox->loop, &sandbox->signals, EPOLLIN);
    timer_start(&sandbox->loop, &sandbox->boot_deadline, BOOT_PATIENCE_MS);
    if (plan->timeout_ms)
        timer_start(&sandbox->loop, &sandbox->deadline, plan->timeout_ms);
    /* Every child is forked before the first thread starts. */
    return start_event_write(&sandbox->log, &plan->policy, describe_plan(plan, &image), error) &&
           start_machine(sandbox, image_fd, error) && start_copiers(sandbox, error) &&
           stdio_relay_messages(error);
}

static bool hand_over_job(struct sandbox *sandbox, struct error *error)
{
    struct channel *channel = &sandbox->guest.channel;
    struct job *job = &sandbox->plan->job;
    timer_stop(&sandbox->boot_deadline);
    job->merge_output = stdio_is_merged();
    guest_send_job(&sandbox->guest, job);
    if (job->has_workspace)
        channel_attach(channel, STREAM_WORKSPACE, STREAM_SENDS, take_fd(&sandbox->workspace_fd));
    if (job->results.count > 0)
        channel_attach(channel, STREAM_RESULTS, STREAM_RECEIVES, take_fd(&sandbox->results_fd));
    return stdio_attach(channel, job->has_stdin, error);
}

static bool follow_guest(struct sandbox *sandbox, struct error *error)
{
    struct outcome *outcome = sandbox->outcome;
    enum guest_stage stage = sandbox->guest.stage;
    if (stage >= GUEST_RUNNING && !outcome->started)
        outcome->started = sandbox->loop.now;
    if (stage >= GUEST_FINISHING && !outcome->exited)
        outcome->exited = sandbox->loop.now;
    if (stage == GUEST_BOOTING || outcome->booted)
        return true;
    outcome->booted = sandbox->loop.now;
    return hand_over_job(sandbox, error);
}

static bool check_parts(struct sandbox *sandbox, struct error *error)
{
    /* When the packer fails the guest only sees its stream end, so the packer's reason comes first.
     */
    if (sandbox->guest.failed && sandbox->guest.channel.streams[STREAM_WORKSPACE].ended)
        helper_stop(&sandbox->packer, BOOT_PATIENCE_MS);
    if (helper_failed(&sandbox->packer))
        return helper_explain(&sandbox->packer, "cannot copy the workspace", error);
    if (!guest_check(&sandbox->guest, error))
        return false;
    if (helper_failed(&sandbox->unpacker))
        return helper_explain(&sandbox->unpacker, "cannot copy the results out", error);
    /* QEMU closes its descriptors a moment before it can be reaped. */
    if (sandbox->guest.channel.closed)
        helper_stop(&sandbox->vmm.qemu, LAST_OUTPUT_PATIENCE_MS);
    return network_check(&sandbox->network, error) && vmm_check(&sandbox->vmm, error) &&
           stdio_check(error);
}

static bool is_finished(const struct sandbox *sandbox)
{
    return guest_finished(&sandbox->guest) &&
           (sandbox->plan->job.results.count == 0 || sandbox->unpacker.ended);
}

static void supervise(struct sandbox *sandbox)
{
    struct error error;
    while (sandbox->outcome->kind == OUTCOME_PENDING && !is_finished(sandbox)) {
        loop_turn(&sandbox->loop, false);
        if (follow_guest(sandbox, &error) && check_parts(sandbox, &error))
            continue;
        if (vmm_ran_out_of_memory(&sandbox->vmm) && sandbox->outcome->started)
            conclude(sandbox, OUTCOME_OUT_OF_MEMORY, 0);
        conclude_with_error(sandbox, &error);
    }
}

static void stop(struct sandbox *sandbox)
{
    network_stop(&sandbox->network);
    vmm_stop(&sandbox->vmm);
    helper_stop(&sandbox->packer, 0);
    helper_stop(&sandbox->unpacker, 0);
    channel_free(&sandbox->guest.channel);
    close_fd(&sandbox->workspace_fd);
    close_fd(&sandbox->results_fd);
}

/* How long a slow reader of our output may still keep us. */
static int output_patience(const struct sandbox *sandbox)
{
    if (sandbox->outcome->kind > OUTCOME_SIGNALLED || !is_finished(sandbox))
        return LAST_OUTPUT_PATIENCE_MS;
    if (!sandbox->plan->timeout_ms)
        return -1;
    uint64_t now = monotonic_ms(), due = MAX(sandbox->deadline.due, now + LAST_OUTPUT_PATIENCE_MS);
    return (int)MIN(due - now, INT_MAX);
}

static void conclude_as_command_did(struct sandbox *sandbox)
{
    const struct guest_message *exited = &sandbox->guest.exited;
    bool killed = exited->signal == SIGKILL || exited->exit_code == 128 + SIGKILL;
    if (exited->out_of_memory && killed)
        conclude(sandbox, OUTCOME_OUT_OF_MEMORY, 0);
    else if (exited->out_of_memory)
        notify("a process in the sandbox was killed for lack of memory; --memory gives more");
    conclude(sandbox, exited->signal ? OUTCOME_SIGNALLED : OUTCOME_EXITED,
             exited->signal ? exited->signal : exited->exit_code);
}

static void deliver(struct sandbox *sandbox)
{
    struct error error;
    bool finished = sandbox->outcome->kind == OUTCOME_PENDING;
    if (finished && sandbox->plan->job.results.count > 0 &&
        !results_deliver(&sandbox->plan->results, &error)) {
        error_set(&error, "cannot copy the results out: %s", error.text);
        conclude_with_error(sandbox, &error);
    }
    if (!stdio_await_output(sandbox->signals.fd, output_patience(sandbox))) {
        int number = signals_next(sandbox->signals.fd, NULL);
        conclude(sandbox, number ? OUTCOME_SIGNALLED : OUTCOME_TIMEOUT, number);
    }
    if (!stdio_check(&error))
        conclude_with_error(sandbox, &error);
    if (sandbox->outcome->kind == OUTCOME_PENDING)
        conclude_as_command_did(sandbox);
}

static void report(struct sandbox *sandbox)
{
    struct outcome *outcome = sandbox->outcome;
    const struct denials *denials = &sandbox->network.dialer.denials;
    outcome->ended = monotonic_ms();
    if (outcome->kind == OUTCOME_ERROR)
        say("%s", outcome->error.text);
    if (outcome->kind == OUTCOME_TIMEOUT)
        say("timed out after %g s", (double)sandbox->plan->timeout_ms / 1000);
    if (outcome->kind == OUTCOME_OUT_OF_MEMORY)
        say("the sandbox ran out of its %s of memory; --memory gives more",
            format_size(sandbox->plan->machine.memory).text);
    if (sandbox->log.fd < 0)
        return;
    outcome->details =
        json_pack("{ss ss so sI so}", "sandbox", sandbox->log.id, "accel",
                  sandbox->plan->machine.accelerator == ACCEL_KVM ? "kvm" : "tcg", "denials",
                  denials_report(denials), "denials_unlisted", (json_int_t)denials->unlisted,
                  "network", counters_json(&sandbox->network.counters, false));
    event_log_write(&sandbox->log, "end", outcome_json(outcome));
}

void sandbox_run(struct sandbox_plan *plan, struct outcome *outcome)
{
    AUTO_FREE struct sandbox *sandbox = allocate(1, sizeof *sandbox);
    struct error error;
    sandbox->plan = plan;
    sandbox->outcome = outcome;
    sandbox->log.fd = sandbox->workspace_fd = sandbox->results_fd = -1;
    sandbox->signals = (struct watch){.fd = -1, .ready = signal_arrived};
    sandbox->deadline.fire = deadline_passed;
    sandbox->boot_deadline.fire = boot_deadline_passed;
    outcome->began = monotonic_ms();
    if (start(sandbox, &error))
        supervise(sandbox);
    else
        conclude_with_error(sandbox, &error);
    stop(sandbox);
    deliver(sandbox);
    report(sandbox);
    stdio_await_messages(sandbox->signals.fd, output_patience(sandbox));
    network_free(&sandbox->network);
    event_log_close(&sandbox->log);
    close_fd(&sandbox->signals.fd);
    loop_close(&sandbox->loop);
}
