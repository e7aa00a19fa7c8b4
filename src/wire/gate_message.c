#include "wire/gate_message.h"

#include <netinet/in.h>

#include "wire/codec.h"

static void describe_config(struct codec *codec, struct gate_config *config)
{
    codec_choice(codec, &config->link, LINK_KINDS);
    codec_number(codec, &config->mtu);
    codec_number(codec, &config->max_flows);
    codec_number(codec, &config->packets_per_second);
    codec_number(codec, &config->bytes_per_second);
    codec_flag(codec, &config->no_receive_offloads);
    codec_flag(codec, &config->has_tap);
    codec_flag(codec, &config->segment_all);
    codec_flag(codec, &config->has_no_stand_ins6);
    codec_require(codec, config->bytes_per_second <= RATE_MAX);
    codec_require(codec, config->mtu >= MTU_MIN && config->mtu <= MTU_MAX);
    codec_require(codec, config->max_flows > 0 && config->max_flows <= FLOWS_MAX);
}

static void describe_counters(struct codec *codec, struct counters *counters)
{
    for (size_t i = 0; i < BH_RULE_COUNT; i++) {
        codec_number(codec, &counters->dropped[i]);
        codec_number(codec, &counters->mended[i]);
    }
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        codec_number(codec, &counters->other[i]);
}

static void describe_sample(struct codec *codec, struct frame_sample *sample)
{
    codec_choice(codec, &sample->rule, BH_RULE_COUNT);
    codec_number(codec, &sample->full_length);
    codec_number(codec, &sample->length);
    codec_require(codec, sample->length <= SAMPLE_SIZE && sample->length <= sample->full_length);
    codec_bytes(codec, sample->bytes, MIN(sample->length, SAMPLE_SIZE));
}

static void describe(struct codec *codec, struct gate_message *message)
{
    codec_choice(codec, &message->type, GATE_MESSAGE_TYPES);
    codec_number(codec, &message->id);
    switch (message->type) {
    case GATE_LOOKUP:
        codec_text(codec, message->name, sizeof message->name);
        codec_number(codec, &message->record_type);
        codec_require(codec, !message->record_type || dns_type_name(message->record_type));
        break;
    case GATE_DIAL:
        codec_number(codec, &message->protocol);
        codec_number(codec, &message->address);
        codec_flag(codec, &message->is_ip6);
        if (message->is_ip6)
            codec_bytes(codec, message->address6, sizeof message->address6);
        codec_number(codec, &message->port);
        codec_require(codec, message->protocol == IPPROTO_TCP || message->protocol == IPPROTO_UDP);
        codec_require(codec, message->port != 0);
        break;
    case GATE_CLOSE:
        codec_flag(codec, &message->aborted);
        codec_number(codec, &message->sent);
        codec_number(codec, &message->received);
        codec_choice(codec, &message->refusal, REFUSAL_COUNT);
        codec_text(codec, message->name, sizeof message->name);
        break;
    case GATE_SAMPLE:
        describe_sample(codec, &message->sample);
        break;
    case GATE_COUNTERS:
        describe_counters(codec, &message->counters);
        break;
    case GATE_CONFIGURE:
        describe_config(codec, &message->config);
        break;
    case GATE_SET_UP_TAP:
        codec_choice(codec, &message->tap.header_size, TAP_HEADER_MAX + 1);
        codec_flag(codec, &message->tap.checksums);
        codec_flag(codec, &message->tap.tso4);
        codec_flag(codec, &message->tap.tso6);
        break;
    case GATE_LOOKUP_ANSWER:
        codec_choice(codec, &message->answer, ANSWER_COUNT);
        codec_number(codec, &message->address);
        break;
    case GATE_DIAL_ANSWER:
        codec_choice(codec, &message->answer, ANSWER_COUNT);
        codec_flag(codec, &message->has_peek_offset);
        codec_text(codec, message->name, sizeof message->name);
        break;
    default:
        break;
    }
}

size_t gate_message_encode(const struct gate_message *message, uint8_t out[GATE_MESSAGE_MAX])
{
    struct writer writer = writer_of(out, GATE_MESSAGE_MAX);
    struct gate_message copy = *message;
    describe(&(struct codec){.out = &writer}, &copy);
    return writer.used;
}

bool gate_message_decode(const uint8_t *bytes, size_t length, struct gate_message *out)
{
    struct reader reader = reader_of(bytes, length);
    memset(out, 0, sizeof *out);
    describe(&(struct codec){.in = &reader}, out);
    return reader_finished(&reader);
}

enum arrival gate_message_receive(int socket, struct gate_message *out, int *fd)
{
    uint8_t bytes[GATE_MESSAGE_MAX];
    size_t length = sizeof bytes;
    enum arrival arrival = packet_receive(socket, bytes, &length, fd);
    return arrival != ARRIVED || gate_message_decode(bytes, length, out) ? arrival
                                                                         : packet_reject(fd);
}
