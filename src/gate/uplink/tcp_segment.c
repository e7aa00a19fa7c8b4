#include "gate/uplink/tcp_segment.h"

enum {
    OPTION_END = 0,
    OPTION_NOTHING = 1,
    OPTION_SEGMENT_SIZE = 2,
    OPTION_SCALE = 3,
    SCALE_MAX = 14,
    SEGMENT_SIZE_UNSTATED = 536,
};

static void parse_options(struct reader in, struct segment *segment)
{
    segment->segment_size = SEGMENT_SIZE_UNSTATED;
    for (uint8_t kind; (kind = take_u8(&in)) != OPTION_END;) {
        if (kind == OPTION_NOTHING)
            continue;
        size_t size = take_u8(&in);
        const uint8_t *value = size >= 2 ? take(&in, size - 2) : NULL;
        if (!value)
            return;
        if (kind == OPTION_SEGMENT_SIZE && size == 4)
            segment->segment_size = load_be16(value);
        if (kind == OPTION_SCALE && size == 3) {
            segment->has_scale = true;
            segment->scale = MIN(value[0], SCALE_MAX);
        }
    }
}

struct segment segment_parse(const struct packet *packet)
{
    struct reader in = reader_of(packet->bytes, packet->length);
    struct segment segment = {.key = {.address = packet->destination,
                                      .guest_address = packet->source,
                                      .protocol = PROTO_TCP}};
    segment.key.guest_port = take_be16(&in);
    segment.key.port = take_be16(&in);
    segment.sequence = take_be32(&in);
    segment.acknowledged = take_be32(&in);
    size_t options_size = (size_t)(take_u8(&in) >> 4) * 4 - TCP_SIZE;
    segment.flags = take_u8(&in);
    segment.window = take_be16(&in);
    take(&in, 4); /* urgent data travels in line */
    const uint8_t *options = take(&in, options_size);
    INVARIANT(!in.failed);
    if (segment.flags & FLAG_SYN)
        parse_options(reader_of(options, options_size), &segment);
    segment.payload = in.at;
    segment.length = (uint32_t)in.left;
    return segment;
}

void segment_send(struct sockets *sockets, const struct segment *segment)
{
    struct writer out = reply_transport(sockets);
    put_be16(&out, segment->key.port);
    put_be16(&out, segment->key.guest_port);
    put_be32(&out, segment->sequence);
    put_be32(&out, segment->acknowledged);
    uint8_t *data_offset = put_space(&out, 1);
    put_u8(&out, segment->flags);
    put_be16(&out, segment->window);
    put_be32(&out, 0);
    if (segment->flags & FLAG_SYN) {
        put_bytes(&out, (uint8_t[]){OPTION_SEGMENT_SIZE, 4}, 2);
        put_be16(&out, segment->segment_size);
        if (segment->has_scale)
            put_bytes(&out, (uint8_t[]){OPTION_NOTHING, OPTION_SCALE, 3, segment->scale}, 4);
    }
    *data_offset = (uint8_t)(out.used / 4 << 4);
    bool oversized = segment->length > segment->segment_size;
    reply_ip(sockets, &(struct reply){.source = segment->key.address,
                                      .destination = segment->key.guest_address,
                                      .protocol = PROTO_TCP,
                                      .length = (uint32_t)out.used + segment->length,
                                      .segment_size = oversized ? segment->segment_size : 0,
                                      .lent = segment->is_lent ? segment->length : 0});
}

void segment_refuse(struct sockets *sockets, const struct segment *stray)
{
    struct segment reset = {.key = stray->key, .flags = FLAG_RST};
    if (stray->flags & FLAG_RST)
        return;
    if (stray->flags & FLAG_ACK) {
        reset.sequence = stray->acknowledged;
    } else {
        reset.flags |= FLAG_ACK;
        reset.acknowledged = stray->sequence + stray->length + (stray->flags & FLAG_SYN ? 1 : 0) +
                             (stray->flags & FLAG_FIN ? 1 : 0);
    }
    segment_send(sockets, &reset);
}
