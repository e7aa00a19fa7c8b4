#include "wire/guest_message.h"

#include <signal.h>

#include "wire/codec.h"

static void describe_strings(struct codec *codec, struct strings *list)
{
    uint32_t count = (uint32_t)list->count;
    codec_number(codec, &count);
    for (uint32_t i = 0; codec->out && i < count; i++)
        put_bytes(codec->out, list->items[i], strlen(list->items[i]) + 1);
    for (uint32_t i = 0; codec->in && !codec->in->failed && i < count; i++) {
        size_t length = strnlen((const char *)codec->in->at, codec->in->left);
        const uint8_t *text = take(codec->in, length + 1);
        if (text)
            strings_add(list, (const char *)text);
    }
}

static void describe_job(struct codec *codec, struct job *job)
{
    describe_strings(codec, &job->argv);
    describe_strings(codec, &job->env);
    describe_strings(codec, &job->results);
    codec_require(codec, job->argv.count > 0);
    codec_flag(codec, &job->has_workspace);
    codec_flag(codec, &job->has_stdin);
    codec_flag(codec, &job->merge_output);
    codec_number(codec, &job->unix_time_ns);
    for (size_t i = 0; i < SEED_SIZE; i++)
        codec_number(codec, &job->seed[i]);
}

static void describe(struct codec *codec, bool job_expected, struct guest_message *message)
{
    codec_choice(codec, &message->type, GUEST_MESSAGE_TYPES);
    switch (message->type) {
    case GUEST_JOB:
        codec_require(codec, job_expected);
        if (job_expected)
            describe_job(codec, &message->job);
        break;
    case GUEST_SIGNAL:
        codec_choice(codec, &message->signal, NSIG);
        break;
    case GUEST_EXITED:
        codec_number(codec, &message->exit_code);
        codec_choice(codec, &message->signal, NSIG);
        codec_flag(codec, &message->out_of_memory);
        break;
    case GUEST_FAILED:
        codec_text(codec, message->text, sizeof message->text);
        break;
    default:
        break;
    }
}

void guest_message_send(struct channel *channel, const struct guest_message *message)
{
    size_t capacity = message->type == GUEST_JOB ? JOB_MESSAGE_MAX : GUEST_MESSAGE_MAX;
    AUTO_FREE uint8_t *bytes = allocate(capacity, 1);
    struct writer out = writer_of(bytes, capacity);
    struct guest_message copy = *message;
    describe(&(struct codec){.out = &out}, true, &copy);
    channel_send(channel, bytes, out.used);
}

bool guest_message_decode(struct reader *in, bool job_expected, struct guest_message *out)
{
    *out = (struct guest_message){0};
    describe(&(struct codec){.in = in}, job_expected, out);
    if (reader_finished(in))
        return true;
    job_free(&out->job);
    return false;
}

void job_free(struct job *job)
{
    strings_free(&job->argv);
    strings_free(&job->env);
    strings_free(&job->results);
}
