#include "supervisor/guest.h"

#include <time.h>

#include "base/io.h"

static bool take_end_of_setup(struct guest *guest, const struct guest_message *message)
{
    if (guest->setup != SETUP_RUNNING || message->type != GUEST_SETUP_ENDED)
        return false;
    guest->setup = message->exit_code || message->signal ? SETUP_FAILED : SETUP_SUCCEEDED;
    guest->exited = *message;
    if (guest->setup == SETUP_FAILED)
        guest->stage = GUEST_FINISHING;
    return true;
}

static bool take_message(struct channel *channel, struct reader *in)
{
    static const uint8_t due[] = {[GUEST_BOOTING] = GUEST_HELLO,
                                  [GUEST_PREPARING] = GUEST_STARTED,
                                  [GUEST_RUNNING] = GUEST_EXITED,
                                  [GUEST_FINISHING] = GUEST_DONE,
                                  [GUEST_FINISHED] = GUEST_FAILED};
    struct guest *guest = CONTAINER_OF(channel, struct guest, channel);
    struct guest_message message;
    if (!guest_message_decode(in, false, &message))
        return false;
    if (message.type == GUEST_FAILED) {
        guest->failed = true;
        error_set(&guest->failure, "%s", message.text);
        return true;
    }
    guest->awake |= message.type != GUEST_HELLO;
    if (message.type == GUEST_AWAKE)
        return true;
    if (message.type == GUEST_TUNNEL_CLOSED || message.type == GUEST_HALTED) {
        guest->halted |= message.type == GUEST_HALTED;
        guest->tunnel_in_use[message.tunnel] &= message.type != GUEST_TUNNEL_CLOSED;
        return true;
    }
    if (guest->setup == SETUP_RUNNING || guest->setup == SETUP_SUCCEEDED)
        return take_end_of_setup(guest, &message);
    if (message.type != due[guest->stage])
        return false;
    if (message.type == GUEST_STARTED)
        guest->exec_status = message.exit_code;
    if (message.type == GUEST_EXITED)
        guest->exited = message;
    guest->stage++;
    return true;
}

void guest_open(struct guest *guest, struct loop *loop, int fd)
{
    guest->channel.message_max = GUEST_MESSAGE_MAX;
    guest->channel.on_message = take_message;
    channel_open(&guest->channel, loop, fd);
}

void guest_send_job(struct guest *guest, const struct job *job)
{
    struct guest_message message = {.type = GUEST_JOB, .job = *job};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    message.job.unix_time_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    guest->setup = job->setup.count ? SETUP_RUNNING : SETUP_NONE;
    random_fill(message.job.seed, SEED_SIZE);
    guest_message_send(&guest->channel, &message);
}

void guest_send(struct guest *guest, struct guest_message message)
{
    guest_message_send(&guest->channel, &message);
}

void guest_proceed(struct guest *guest)
{
    guest->setup = SETUP_NONE;
    guest_send(guest, (struct guest_message){.type = GUEST_PROCEED});
}

bool guest_check(const struct guest *guest, struct error *error)
{
    if (guest->channel.violated)
        return fail(error, "the guest sent an invalid control message, so the sandbox was ended");
    return !guest->failed || fail(error, "%s", guest->failure.text);
}

bool guest_finished(const struct guest *guest)
{
    const struct stream *streams = guest->channel.streams;
    return guest->stage == GUEST_FINISHED && stream_finished(&streams[STREAM_STDOUT]) &&
           stream_finished(&streams[STREAM_STDERR]) &&
           (guest->setup == SETUP_FAILED || stream_finished(&streams[STREAM_RESULTS]));
}
