#include "job/guest.h"

#include <time.h>

#include "base/io.h"

static enum phase greeted(struct guest *guest, const struct guest_message *message)
{
    guest->version = message->version;
    return PHASE_GREETED;
}

static enum phase prepared(struct guest *guest, const struct guest_message *message)
{
    (void)message;
    return guest->has_setup ? PHASE_SETTING_UP : PHASE_STARTING;
}

static enum phase setup_ended(struct guest *guest, const struct guest_message *message)
{
    guest->exited = *message;
    guest->setup_failed = message->exit_code || message->signal;
    return guest->setup_failed ? PHASE_FINISHING : PHASE_SET_UP;
}

static enum phase started(struct guest *guest, const struct guest_message *message)
{
    guest->exec_status = message->exit_code;
    return PHASE_RUNNING;
}

static enum phase exited(struct guest *guest, const struct guest_message *message)
{
    guest->exited = *message;
    return PHASE_FINISHING;
}

static enum phase done(struct guest *guest, const struct guest_message *message)
{
    (void)guest;
    (void)message;
    return PHASE_FINISHED;
}

/* The one message that each phase accepts, and what gives the next phase. In the phases that are
 * not listed, it is the host's turn. */
static const struct {
    enum guest_message_type accepts;
    enum phase (*take)(struct guest *guest, const struct guest_message *message);
} phases[PHASE_FINISHED + 1] = {
    [PHASE_BOOTING] = {GUEST_HELLO, greeted},
    [PHASE_COPYING_IN] = {GUEST_PREPARED, prepared},
    [PHASE_SETTING_UP] = {GUEST_SETUP_ENDED, setup_ended},
    [PHASE_STARTING] = {GUEST_STARTED, started},
    [PHASE_RUNNING] = {GUEST_EXITED, exited},
    [PHASE_FINISHING] = {GUEST_DONE, done},
};

static bool take_in_any_phase(struct guest *guest, const struct guest_message *message)
{
    switch (message->type) {
    case GUEST_FAILED:
        guest->failed = true;
        error_set(&guest->failure, "%s", message->text);
        return true;
    case GUEST_AWAKE:
        guest->awake = true;
        return true;
    case GUEST_HALTED:
        guest->halted = true;
        return true;
    case GUEST_FROZEN:
        if (guest->freezes_unanswered == 0)
            return false;
        guest->freezes_unanswered--;
        guest->has_frozen_disks = message->exit_code == 0;
        return true;
    case GUEST_TUNNEL_CLOSED:
        guest->tunnel_in_use[message->tunnel] = false;
        return true;
    default:
        return false;
    }
}

static bool take_message(struct channel *channel, struct reader *in)
{
    struct guest *guest = CONTAINER_OF(channel, struct guest, channel);
    struct guest_message message;
    if (!guest_message_decode(in, false, &message))
        return false;
    if (take_in_any_phase(guest, &message))
        return true;
    if (!phases[guest->phase].take || message.type != phases[guest->phase].accepts)
        return false;
    guest->phase = phases[guest->phase].take(guest, &message);
    return true;
}

void guest_open(struct guest *guest, struct loop *loop, int fd)
{
    guest->channel.message_max = GUEST_MESSAGE_MAX;
    guest->channel.on_message = take_message;
    channel_open(&guest->channel, loop, fd);
}

void guest_skip_greeting(struct guest *guest)
{
    guest->version = GUEST_PROTOCOL;
    guest->phase = PHASE_GREETED;
}

static bool check_version(const struct guest *guest, const struct job *job, struct error *error)
{
    bool needs_second =
        job->kind == JOB_MAIN || job->kind == JOB_SYNC || job->is_detached || job->directory[0];
    if (guest->version == GUEST_PROTOCOL ||
        (guest->version == GUEST_PROTOCOL_FIRST && !needs_second))
        return true;
    return fail(error,
                "the sandbox was started by %s Bulkhead, and cannot do this; `bulkhead stop` and "
                "`bulkhead start` bring it to this version, with its files",
                guest->version > GUEST_PROTOCOL ? "a newer" : "an older");
}

static uint64_t unix_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool guest_send_job(struct guest *guest, const struct job *job, struct error *error)
{
    struct guest_message message = {.type = GUEST_JOB, .version = guest->version, .job = *job};
    if (!check_version(guest, job, error))
        return false;
    if (job->kind != JOB_SYNC)
        message.job.unix_time_ns = unix_time_ns();
    random_fill(message.job.seed, SEED_SIZE);
    guest->has_setup = job->setup.count > 0;
    guest->phase = job->kind == JOB_MAIN ? PHASE_COPYING_IN : PHASE_STARTING;
    guest_message_send(&guest->channel, &message);
    return true;
}

void guest_send(struct guest *guest, struct guest_message message)
{
    guest_message_send(&guest->channel, &message);
}

void guest_send_time(struct guest *guest)
{
    if (guest->phase > PHASE_GREETED)
        guest_send(guest,
                   (struct guest_message){.type = GUEST_SET_CLOCK, .unix_time_ns = unix_time_ns()});
}

void guest_freeze(struct guest *guest)
{
    guest->freezes_unanswered++;
    guest_send(guest, (struct guest_message){.type = GUEST_FREEZE});
    channel_hold(&guest->channel, true);
}

void guest_continue(struct guest *guest)
{
    channel_hold(&guest->channel, false);
    guest_send(guest, (struct guest_message){.type = GUEST_CONTINUE});
}

void guest_proceed(struct guest *guest)
{
    guest->phase = PHASE_STARTING;
    guest_send(guest, (struct guest_message){.type = GUEST_PROCEED});
}

bool guest_check(const struct guest *guest, struct error *error)
{
    if (guest->channel.violated)
        return fail(error, "the guest sent an invalid control message, so the sandbox was ended");
    return !guest->failed || fail(error, "%s", guest->failure.text);
}

/* Its last message does not wait for output that a slow reader holds back. */
bool guest_has_sent_all(const struct guest *guest)
{
    const struct stream *streams = guest->channel.streams;
    return guest->phase == PHASE_FINISHED && stream_is_whole(&streams[STREAM_STDOUT]) &&
           stream_is_whole(&streams[STREAM_STDERR]) &&
           (guest->setup_failed || stream_is_whole(&streams[STREAM_RESULTS]));
}

bool guest_finished(const struct guest *guest)
{
    const struct stream *streams = guest->channel.streams;
    return guest->phase == PHASE_FINISHED && stream_finished(&streams[STREAM_STDOUT]) &&
           stream_finished(&streams[STREAM_STDERR]) &&
           (guest->setup_failed || stream_finished(&streams[STREAM_RESULTS]));
}
