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

static void describe_window(struct codec *codec, struct window_size *window)
{
    codec_number(codec, &window->rows);
    codec_number(codec, &window->columns);
}

static void describe_command(struct codec *codec, struct job *job)
{
    describe_strings(codec, &job->argv);
    describe_strings(codec, &job->env);
    codec_text(codec, job->user, sizeof job->user);
    codec_text(codec, job->directory, sizeof job->directory);
    codec_flag(codec, &job->has_stdin);
    codec_flag(codec, &job->has_terminal);
    codec_flag(codec, &job->is_detached);
    describe_window(codec, &job->window);
}

static void describe_sandbox(struct codec *codec, struct job *job)
{
    codec_flag(codec, &job->has_workspace);
    describe_strings(codec, &job->setup);
    describe_strings(codec, &job->setup_env);
    codec_flag(codec, &job->sends_root);
    codec_flag(codec, &job->grants_sudo);
    describe_strings(codec, &job->brought);
    describe_strings(codec, &job->copied);
    describe_strings(codec, &job->authority);
    describe_strings(codec, &job->volumes);
    codec_text(codec, job->host_name, sizeof job->host_name);
    codec_number(codec, &job->unix_time_ns);
    codec_bytes(codec, job->seed, SEED_SIZE);
}

/* Saved memory holds the init that decodes this. To change it, raise MACHINE_VERSION. */
static void describe_resumption(struct codec *codec, struct job *job)
{
    describe_command(codec, job);
    describe_strings(codec, &job->brought);
    describe_strings(codec, &job->copied);
    describe_strings(codec, &job->authority);
    describe_strings(codec, &job->results);
    codec_flag(codec, &job->is_thrown_away);
    codec_text(codec, job->host_name, sizeof job->host_name);
    codec_number(codec, &job->unix_time_ns);
    codec_bytes(codec, job->seed, SEED_SIZE);
}

static void describe_job(struct codec *codec, struct job *job)
{
    codec_choice(codec, &job->kind, JOB_KINDS);
    codec_flag(codec, &job->merge_output);
    codec_flag(codec, &job->has_layer);
    switch (job->kind) {
    case JOB_MAIN:
        describe_command(codec, job);
        describe_sandbox(codec, job);
        describe_strings(codec, &job->results);
        break;
    case JOB_RESUME:
        describe_resumption(codec, job);
        break;
    case JOB_EXEC:
        describe_command(codec, job);
        break;
    case JOB_COPY_IN:
        codec_text(codec, job->place, sizeof job->place);
        codec_choice(codec, &job->placement, PLACEMENTS);
        break;
    case JOB_COPY_OUT:
        codec_text(codec, job->place, sizeof job->place);
        describe_strings(codec, &job->results);
        break;
    case JOB_CHANGES:
        describe_strings(codec, &job->results);
        codec_flag(codec, &job->skips_ignored);
        describe_strings(codec, &job->known);
        describe_strings(codec, &job->global_ignores);
        break;
    case JOB_SYNC:
        describe_strings(codec, &job->arriving);
        describe_strings(codec, &job->leaving);
        codec_number(codec, &job->unix_time_ns);
        break;
    default:
        break;
    }
}

/* Only ever sent, to a sandbox that has run since before an upgrade. */
static void describe_first_version_job(struct codec *codec, struct job *job)
{
    bool flags[] = {false,
                    job->has_stdin,
                    job->has_terminal,
                    job->merge_output,
                    job->kind == JOB_COPY_IN,
                    job->placement != PLACE_INSIDE,
                    job->placement == PLACE_AS_CONTENTS,
                    false,
                    false};
    describe_strings(codec, &job->argv);
    describe_strings(codec, &job->env);
    describe_strings(codec, &job->setup);
    /* It can only send all, and then its .gitignore files decide about the chosen paths. */
    struct strings everything = {(char *[]){(char[]){"."}}, 1};
    describe_strings(codec, job->kind == JOB_CHANGES ? &everything : &job->results);
    describe_strings(codec, &job->authority);
    codec_text(codec, job->user, sizeof job->user);
    codec_text(codec, job->host_name, sizeof job->host_name);
    codec_text(codec, job->place, sizeof job->place);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        codec_flag(codec, &flags[i]);
    describe_window(codec, &job->window);
    codec_number(codec, &job->unix_time_ns);
    codec_bytes(codec, job->seed, SEED_SIZE);
}

static void describe(struct codec *codec, bool job_expected, struct guest_message *message)
{
    codec_choice(codec, &message->type, GUEST_MESSAGE_TYPES);
    switch (message->type) {
    case GUEST_HELLO:
        if (codec->in && codec->in->left == 0)
            message->version = GUEST_PROTOCOL_FIRST;
        else
            codec_number(codec, &message->version);
        break;
    case GUEST_JOB:
        codec_require(codec, job_expected);
        if (message->version == GUEST_PROTOCOL_FIRST)
            describe_first_version_job(codec, &message->job);
        else if (job_expected)
            describe_job(codec, &message->job);
        break;
    case GUEST_SIGNAL:
        codec_choice(codec, &message->signal, NSIG);
        break;
    case GUEST_RESIZE:
        describe_window(codec, &message->window);
        break;
    case GUEST_OPEN_TUNNEL:
    case GUEST_OPEN_CALL:
    case GUEST_TUNNEL_CLOSED:
        codec_number(codec, &message->tunnel);
        codec_number(codec, &message->port);
        codec_require(codec, message->tunnel < TUNNELS_MAX);
        break;
    case GUEST_SET_CLOCK:
        codec_number(codec, &message->unix_time_ns);
        break;
    case GUEST_STARTED:
    case GUEST_FROZEN:
        codec_number(codec, &message->exit_code);
        break;
    case GUEST_SETUP_ENDED:
    case GUEST_EXITED:
        codec_number(codec, &message->exit_code);
        codec_choice(codec, &message->signal, NSIG);
        codec_flag(codec, &message->out_of_memory);
        codec_flag(codec, &message->disk_full);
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
    strings_free(&job->setup);
    strings_free(&job->setup_env);
    strings_free(&job->results);
    strings_free(&job->authority);
    strings_free(&job->brought);
    strings_free(&job->copied);
    strings_free(&job->volumes);
    strings_free(&job->known);
    strings_free(&job->global_ignores);
    strings_free(&job->arriving);
    strings_free(&job->leaving);
}

static char **find_variable(const struct strings *env, const char *assignment)
{
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], assignment, strcspn(assignment, "=") + 1) == 0)
            return &env->items[i];
    return NULL;
}

void env_set(struct strings *env, const char *assignment)
{
    char **old = find_variable(env, assignment);
    if (old) {
        free(*old);
        *old = copy_string(assignment);
    } else {
        strings_add(env, assignment);
    }
}

void env_default(struct strings *env, const char *assignment)
{
    if (!find_variable(env, assignment))
        strings_add(env, assignment);
}

void env_inherit(struct strings *env, const struct strings *defaults)
{
    for (size_t i = 0; i < defaults->count; i++)
        env_default(env, defaults->items[i]);
}
