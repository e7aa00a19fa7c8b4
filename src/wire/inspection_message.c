#include "wire/inspection_message.h"

#include <unistd.h>

#include "wire/codec.h"

static void describe_request(struct codec *codec, struct inspection_message *message)
{
    codec_text(codec, message->method, sizeof message->method);
    codec_text(codec, message->path, sizeof message->path);
}

static void describe_destination(struct codec *codec, struct inspection_message *message)
{
    codec_text(codec, message->name, sizeof message->name);
    codec_number(codec, &message->port);
}

static void describe(struct codec *codec, struct inspection_message *message)
{
    codec_choice(codec, &message->type, INSPECTION_MESSAGE_TYPES);
    codec_number(codec, &message->id);
    codec_text(codec, message->text, sizeof message->text);
    bool of_secret = message->type == INSPECTION_SECRET || message->type == INSPECTION_VALUE;
    codec_require(codec, message->id < (of_secret ? SECRETS_MAX : INSPECTED_CONNECTIONS_MAX));
    switch (message->type) {
    case INSPECTION_POLICY:
        codec_flag(codec, &message->secrets_usable);
        break;
    case INSPECTION_SECRET:
        describe_destination(codec, message);
        for (size_t i = 0; i < SECRET_HEADERS_MAX; i++)
            codec_text(codec, message->headers[i], sizeof message->headers[i]);
        codec_flag(codec, &message->is_for_setup);
        codec_flag(codec, &message->is_unmasked);
        codec_text(codec, message->placeholder, sizeof message->placeholder);
        break;
    case INSPECTION_VALUE:
        codec_number(codec, &message->expires);
        break;
    case INSPECTION_UPSTREAM:
        codec_flag(codec, &message->has_address);
        codec_flag(codec, &message->address_is_hosts_own);
        codec_bytes(codec, message->address, sizeof message->address);
        break;
    case INSPECTION_UNREACHABLE:
        codec_flag(codec, &message->denied);
        break;
    case INSPECTION_LINK:
        describe_destination(codec, message);
        break;
    case INSPECTION_USED:
    case INSPECTION_MISPLACED:
        describe_request(codec, message);
        codec_choice(codec, &message->secret, SECRETS_MAX);
        break;
    case INSPECTION_REFUSED:
        describe_request(codec, message);
        codec_choice(codec, &message->refusal, REQUEST_REFUSALS);
        break;
    case INSPECTION_CLOSED:
        codec_flag(codec, &message->aborted);
        codec_number(codec, &message->sent);
        codec_number(codec, &message->received);
        break;
    default:
        break;
    }
}

size_t inspection_message_encode(const struct inspection_message *message,
                                 uint8_t out[INSPECTION_MESSAGE_MAX])
{
    struct writer writer = writer_of(out, INSPECTION_MESSAGE_MAX);
    struct inspection_message copy = *message;
    describe(&(struct codec){.out = &writer}, &copy);
    explicit_bzero(copy.text, sizeof copy.text);
    return writer.used;
}

bool inspection_message_decode(const uint8_t *bytes, size_t length, struct inspection_message *out)
{
    struct reader reader = reader_of(bytes, length);
    memset(out, 0, sizeof *out);
    describe(&(struct codec){.in = &reader}, out);
    return reader_finished(&reader);
}

enum arrival inspection_message_receive(int socket, struct inspection_message *out, int *fd)
{
    uint8_t bytes[INSPECTION_MESSAGE_MAX];
    size_t length = sizeof bytes;
    enum arrival arrival = packet_receive(socket, bytes, &length, fd);
    return arrival != ARRIVED || inspection_message_decode(bytes, length, out) ? arrival
                                                                               : packet_reject(fd);
}

/* The socket blocks, so a guest that outruns the log is slowed down and nothing is left out. */
void inspection_tell(const struct inspection_message *message)
{
    uint8_t bytes[INSPECTION_MESSAGE_MAX];
    if (!packet_tell(INSPECTION_CONTROL_FD, bytes, inspection_message_encode(message, bytes)))
        _exit(0);
}

bool inspection_hear(struct inspection_message *out, int *fd)
{
    enum arrival arrival = inspection_message_receive(INSPECTION_CONTROL_FD, out, fd);
    if (arrival == PEER_GONE)
        _exit(0);
    INVARIANT(arrival != MALFORMED);
    return arrival == ARRIVED;
}
