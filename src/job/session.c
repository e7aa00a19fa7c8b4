#include "job/session.h"

#include <unistd.h>

#include "base/signals.h"
#include "job/stdio_relays.h"

enum {
    /* So many interrupts so quickly end a job whose command ignores them. */
    INSISTENT_SIGNALS = 3,
    INSISTENCE_MS = 2000,
    LAST_OUTPUT_TIMEOUT_MS = 500,
    PACKER_TIMEOUT_MS = 5000,
    SILENCE_TOLD_MS = 10 * 1000,
    /* From the deadline: until SIGKILL, and until the results are given up. */
    TERMINATION_GRACE_MS = 2000,
    RESULTS_GRACE_MS = 10 * 1000,
};

void session_plan_set_command(struct session_plan *plan, char *const *words)
{
    while (*words)
        strings_add(&plan->job.argv, *words++);
    /* The terminal that the command sees is our filter's, whatever ours is. */
    if (plan->job.has_terminal)
        env_default(&plan->job.env, "TERM=xterm-256color");
}

void session_plan_free(struct session_plan *plan)
{
    results_free(&plan->results);
    workspace_free(&plan->workspace);
    job_free(&plan->job);
}

void session_conclude(struct session *session, enum outcome_kind kind, int code)
{
    if (session->outcome->kind != OUTCOME_PENDING)
        return;
    if (session->held) {
        error_set(&session->outcome->error, "the sandbox ended in quarantine; its disk is kept");
        session->outcome->error.code = ERROR_QUARANTINED;
    }
    if (session->lateness != IN_TIME)
        kind = OUTCOME_TIMEOUT;
    session->outcome->kind = session->held ? OUTCOME_QUARANTINED : kind;
    session->outcome->code = code;
}

void session_fail(struct session *session, const struct error *error)
{
    if (session->outcome->kind == OUTCOME_PENDING)
        session->outcome->error = *error;
    if (session->outcome->kind == OUTCOME_PENDING && session->lateness != IN_TIME)
        say("%s", error->text);
    session_conclude(session, OUTCOME_ERROR, 0);
}

static void send_signal(struct session *session, int number)
{
    guest_send(&session->guest,
               (struct guest_message){.type = GUEST_SIGNAL, .signal = (uint8_t)number});
}

/* The command is asked to end, then killed, and then waited for only if results may yet come. */
static void deadline_passed(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, deadline);
    enum phase phase = session->guest.phase;
    bool results_may_come = session->plan->job.results.count > 0 && phase >= PHASE_RUNNING &&
                            phase < PHASE_FINISHED && !session->guest.setup_failed;
    if (session->lateness == IN_TIME && (phase == PHASE_RUNNING || results_may_come)) {
        session->lateness = OVERDUE_ASKED;
        send_signal(session, SIGTERM);
        timer_start(&session->loop, timer, TERMINATION_GRACE_MS);
    } else if (session->lateness == OVERDUE_ASKED && results_may_come) {
        session->lateness = OVERDUE_KILLED;
        send_signal(session, SIGKILL);
        timer_start(&session->loop, timer, RESULTS_GRACE_MS - TERMINATION_GRACE_MS);
    } else {
        session_conclude(session, OUTCOME_TIMEOUT, 0);
    }
}

static bool is_insistent(struct session *session, int number)
{
    if (number != SIGINT && number != SIGTERM)
        return false;
    if (session->loop.now - session->first_interrupt > INSISTENCE_MS) {
        session->first_interrupt = session->loop.now;
        session->interrupts = 0;
    }
    return ++session->interrupts >= INSISTENT_SIGNALS;
}

static void signal_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct session *session = CONTAINER_OF(watch, struct session, signals);
    struct guest *guest = &session->guest;
    for (int number; (number = signals_next(watch->fd, NULL));) {
        session->was_told_to_end |= number == SIGTERM;
        if (number == SIGNAL_END_NOW)
            session_conclude(session, OUTCOME_SIGNALLED, SIGKILL);
        else if (number == SIGWINCH && session->outcome->booted)
            guest_send(guest,
                       (struct guest_message){.type = GUEST_RESIZE, .window = stdio_window_size()});
        else if (number != SIGWINCH &&
                 (guest->phase != PHASE_RUNNING || session->held || is_insistent(session, number)))
            session_conclude(session, OUTCOME_SIGNALLED, number);
        else if (number != SIGWINCH)
            send_signal(session, number);
    }
}

void session_init(struct session *session, struct session_plan *plan, struct outcome *outcome)
{
    session->plan = plan;
    session->outcome = outcome;
    session->loop.fd = session->files_fd = session->results_fd = -1;
    session->signals = (struct watch){.fd = -1, .ready = signal_arrived};
    session->deadline.fire = deadline_passed;
}

bool session_begin(struct session *session, struct error *error)
{
    session->outcome->began = monotonic_ms();
    if (!loop_open(&session->loop))
        return fail_errno(error, "cannot make an event loop");
    if ((session->signals.fd = signals_open(true, error)) < 0)
        return false;
    watch_set(&session->loop, &session->signals, EPOLLIN);
    if (session->plan->timeout_ms)
        timer_start(&session->loop, &session->deadline, session->plan->timeout_ms);
    return true;
}

bool session_start_copiers(struct session *session, struct error *error)
{
    struct session_plan *plan = session->plan;
    AUTO_CLOSE int out = -1, in = -1, packer_errors = -1, unpacker_errors = -1;
    for (size_t i = 0; i < plan->results.wanted.count; i++)
        strings_add(&plan->job.results, plan->results.wanted.items[i]);
    plan->workspace.becomes_layer = plan->job.has_layer;
    if (!make_pipe(&session->files_fd, &out) || !make_pipe(&in, &session->results_fd))
        return fail_errno(error, "cannot make a pipe");
    if ((job_brings_files(&plan->job) || plan->job.has_workspace) &&
        ((packer_errors = helper_prepare(&session->packer, &session->loop, error)) < 0 ||
         !workspace_start_packing(&plan->workspace, out, packer_errors, &session->packer.child,
                                  error) ||
         !helper_watch(&session->packer, error)))
        return false;
    if (plan->job.results.count > 0 &&
        ((unpacker_errors = helper_prepare(&session->unpacker, &session->loop, error)) < 0 ||
         !results_start_unpacking(&plan->results, plan->results_max, in, unpacker_errors,
                                  &session->unpacker.child, error) ||
         !helper_watch(&session->unpacker, error)))
        return false;
    return true;
}

bool session_connect(struct session *session, int channel, struct error *error)
{
    guest_open(&session->guest, &session->loop, channel);
    return stdio_relay_messages(error);
}

void session_hold(struct session *session, bool held)
{
    session->held = held;
    channel_pause(&session->guest.channel, held);
    if (held && timer_running(&session->deadline))
        session->time_left = MAX(session->deadline.due, session->loop.now + 1) - session->loop.now;
    timer_stop(&session->deadline);
    if (!held && session->time_left)
        timer_start(&session->loop, &session->deadline, session->time_left);
}

bool session_hand_over_job(struct session *session, struct error *error)
{
    struct channel *channel = &session->guest.channel;
    struct job *job = &session->plan->job;
    session->outcome->booted = session->loop.now;
    job->merge_output = !session->plan->hides_output && stdio_is_merged();
    job->window = stdio_window_size();
    if (!guest_send_job(&session->guest, job, error))
        return false;
    if (job_brings_files(job))
        channel_attach(channel, STREAM_WORKSPACE, STREAM_SENDS, take_fd(&session->files_fd));
    if (job->results.count > 0)
        channel_attach(channel, STREAM_RESULTS, STREAM_RECEIVES, take_fd(&session->results_fd));
    return stdio_attach_output(channel, job, !session->plan->hides_output, error);
}

static bool follow_guest(struct session *session, struct error *error)
{
    struct outcome *outcome = session->outcome;
    struct guest *guest = &session->guest;
    if (guest->setup_failed)
        return true;
    if (guest->phase >= PHASE_FINISHING && !outcome->exited)
        outcome->exited = session->loop.now;
    if (guest->phase < PHASE_RUNNING || outcome->started)
        return true;
    outcome->started = session->loop.now;
    if (session->plan->job.has_terminal && !session->plan->hides_output && isatty(STDERR_FILENO))
        hold_notices();
    return !session->plan->job.has_stdin ||
           stdio_attach_input(&guest->channel, &session->plan->job, error);
}

bool session_follow(struct session *session, struct error *error)
{
    if (!follow_guest(session, error))
        return false;
    /* When the packer fails the guest only sees its stream end, so the packer's reason comes first.
     */
    if (session->guest.failed && session->guest.channel.streams[STREAM_WORKSPACE].ended)
        helper_stop(&session->packer, PACKER_TIMEOUT_MS);
    if (helper_failed(&session->packer))
        return helper_explain(&session->packer, "cannot copy the workspace", error);
    if (!guest_check(&session->guest, error))
        return false;
    /* Likewise the guest's reason for ending its stream early, which follows that end. */
    bool guest_may_explain = session->guest.phase == PHASE_FINISHING &&
                             session->guest.channel.streams[STREAM_RESULTS].ended;
    if (helper_failed(&session->unpacker) && !guest_may_explain)
        return helper_explain(&session->unpacker, "cannot copy the results out", error);
    return stdio_check(error);
}

static bool is_finished(const struct session *session)
{
    const struct job *job = &session->plan->job;
    return guest_finished(&session->guest) && (!job_brings_files(job) || session->packer.ended) &&
           (job->results.count == 0 || session->unpacker.ended || session->guest.setup_failed);
}

bool session_is_open(const struct session *session)
{
    return session->outcome->kind == OUTCOME_PENDING && (session->held || !is_finished(session));
}

void session_stop(struct session *session)
{
    session->has_results = session->unpacker.ended && !helper_failed(&session->unpacker);
    helper_stop(&session->packer, 0);
    helper_stop(&session->unpacker, 0);
    channel_free(&session->guest.channel);
    close_fd(&session->files_fd);
    close_fd(&session->results_fd);
}

/* Whether all that the guest printed was taken. A slow reader is waited for, unless `hurried`. */
static bool await_output(struct session *session, bool hurried)
{
    for (;;) {
        uint64_t now = monotonic_ms(),
                 due = MAX(session->deadline.due, now + LAST_OUTPUT_TIMEOUT_MS);
        int timeout = hurried                     ? LAST_OUTPUT_TIMEOUT_MS
                      : session->plan->timeout_ms ? (int)MIN(due - now, INT_MAX)
                                                  : -1;
        if (stdio_await_output(session->signals.fd, timeout))
            return true;
        int number = signals_next(session->signals.fd, NULL);
        if (number != SIGWINCH) {
            session_conclude(session, number ? OUTCOME_SIGNALLED : OUTCOME_TIMEOUT,
                             number == SIGNAL_END_NOW ? SIGKILL : number);
            return false;
        }
    }
}

static void conclude_as_command_did(struct session *session)
{
    const struct guest_message *exited = &session->guest.exited;
    bool killed = exited->signal == SIGKILL || exited->exit_code == 128 + SIGKILL;
    bool in_setup = session->guest.setup_failed;
    session->outcome->disk_full = exited->disk_full;
    if (exited->disk_full)
        say("the sandbox's disk is full; --disk gives more");
    if (exited->out_of_memory && killed && !in_setup)
        session_conclude(session, OUTCOME_OUT_OF_MEMORY, 0);
    else if (exited->out_of_memory)
        say("a process in the sandbox was killed for lack of memory; --memory gives more");
    if (in_setup) {
        error_set(&session->outcome->error,
                  "--setup failed with status %d, so the command did not run",
                  exited->signal ? 128 + exited->signal : exited->exit_code);
        session_conclude(session, OUTCOME_SETUP_FAILED, 0);
    }
    session_conclude(session, exited->signal ? OUTCOME_SIGNALLED : OUTCOME_EXITED,
                     exited->signal ? exited->signal : exited->exit_code);
}

/* After a timeout they count if they are whole, even if the output is stuck behind its reader. */
static void deliver_results(struct session *session)
{
    struct session_plan *plan = session->plan;
    enum outcome_kind kind = session->outcome->kind;
    struct error error;
    if (plan->job.results.count == 0 || plan->leaves_results_staged ||
        session->guest.setup_failed || (kind != OUTCOME_PENDING && kind != OUTCOME_TIMEOUT))
        return;
    if (kind == OUTCOME_TIMEOUT && !session->has_results) {
        if (session->outcome->started)
            say("the results did not come within %d s of the timeout", RESULTS_GRACE_MS / 1000);
        return;
    }
    if (results_deliver(&plan->results, &error))
        return;
    error_prefix(&error, "cannot copy the results out");
    if (kind == OUTCOME_TIMEOUT)
        say("%s", error.text);
    session_fail(session, &error);
}

void session_deliver(struct session *session)
{
    struct session_plan *plan = session->plan;
    struct outcome *outcome = session->outcome;
    struct error error;
    bool finished = outcome->kind == OUTCOME_PENDING && session->lateness == IN_TIME;
    deliver_results(session);
    if (session->lateness != IN_TIME)
        session_conclude(session, OUTCOME_TIMEOUT, 0);
    if (await_output(session, !finished) && !stdio_check(&error))
        session_fail(session, &error);
    release_notices();
    if (outcome->kind == OUTCOME_PENDING)
        conclude_as_command_did(session);
    outcome->ended = monotonic_ms();
    if (outcome->kind >= OUTCOME_SETUP_FAILED &&
        !(outcome->kind == OUTCOME_PAUSED && plan->hides_output))
        say("%s", outcome->error.text);
    if (outcome->kind == OUTCOME_TIMEOUT)
        say("timed out after %g s", (double)plan->timeout_ms / 1000);
    if (outcome->kind == OUTCOME_OUT_OF_MEMORY)
        say("the sandbox ran out of memory; --memory gives more");
}

void session_close(struct session *session)
{
    bool may_wait = session->outcome->kind == OUTCOME_EXITED && !session->plan->timeout_ms;
    stdio_await_messages(may_wait ? session->signals.fd : -1,
                         may_wait ? -1 : LAST_OUTPUT_TIMEOUT_MS);
    close_fd(&session->signals.fd);
    loop_close(&session->loop);
}

static void tell_of_silence(struct timer *timer)
{
    (void)timer;
    notify("waiting for the sandbox, which is still starting or does not answer");
}

static bool serve(struct session *session, struct session_peer *peer, struct timer *silence,
                  struct error *error)
{
    struct guest *guest = &session->guest;
    if (!session_begin(session, error) || !session_start_copiers(session, error))
        return false;
    int channel = peer->open(peer, session, error);
    if (channel < 0 || !session_connect(session, channel, error))
        return false;
    session->loop.now = monotonic_ms();
    timer_start(&session->loop, silence, SILENCE_TOLD_MS);
    while (session_is_open(session)) {
        if (guest->phase == PHASE_GREETED && !session_hand_over_job(session, error))
            return false;
        if (guest->phase > PHASE_GREETED)
            timer_stop(silence);
        loop_turn(&session->loop, false);
        if (!session_follow(session, error) || (peer->check && !peer->check(peer, error)))
            return false;
        if (guest->channel.closed && !guest_has_sent_all(guest))
            return fail_as(ERROR_NOT_RUNNING, error, "the sandbox ended before this did");
    }
    return true;
}

void session_run(struct session_plan *plan, struct session_peer *peer, struct outcome *outcome)
{
    AUTO_FREE struct session *session = allocate(1, sizeof *session);
    struct timer silence = {.fire = tell_of_silence};
    struct error error;
    session_init(session, plan, outcome);
    if (!serve(session, peer, &silence, &error))
        session_fail(session, &error);
    timer_stop(&silence);
    peer->close(peer, session);
    session_stop(session);
    session_deliver(session);
    session_close(session);
}
