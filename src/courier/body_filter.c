#include "courier/body_filter.h"

#include "base/bytes.h"

enum {
    GRPC_HEADER_SIZE = 5,
    /* RFC 6455 5.2 */
    FRAME_FINAL = 0x80,
    FRAME_EXTENSIONS = 0x70,
    FRAME_CONTROL = 0x08,
    FRAME_MASKED = 0x80,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
};

/* Whoever chose the content type may have laid these ends out, so they count only as pauses. */
static void feed_grpc(struct body_filter *filter, struct reader in, struct buffer *out)
{
    while (in.left) {
        size_t step = filter->unread ? (size_t)MIN(filter->unread, in.left) : 1;
        const uint8_t *bytes = take(&in, step);
        mask_feed(&filter->mask, bytes, step, out);
        if (filter->unread)
            filter->unread -= step;
        else
            filter->header[filter->header_length++] = *bytes;
        if (filter->header_length == GRPC_HEADER_SIZE) {
            struct reader length = reader_of(filter->header + 1, GRPC_HEADER_SIZE - 1);
            filter->unread = take_be32(&length);
            filter->header_length = 0;
        }
    }
    if (!filter->unread && !filter->header_length)
        mask_pause(&filter->mask, out);
}

static void write_frame_header(uint8_t first, uint64_t length, struct buffer *out)
{
    uint8_t bytes[10];
    struct writer header = writer_of(bytes, sizeof bytes);
    size_t width = length < LENGTH_IN_2_BYTES ? 0 : length <= UINT16_MAX ? 2 : 8;
    put_u8(&header, first);
    put_u8(&header, width == 0 ? length : width == 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES);
    put_big_endian(&header, length, width);
    buffer_append(out, bytes, header.used);
}

static bool has_frame_header(const struct body_filter *filter)
{
    uint8_t code = filter->header[1];
    return filter->header_length == (code == LENGTH_IN_8_BYTES   ? 10U
                                     : code == LENGTH_IN_2_BYTES ? 4U
                                                                 : 2U);
}

/* A fragment leaves its last bytes to the next one, so its length is known before they are. */
static bool begin_frame(struct body_filter *filter, struct buffer *out)
{
    struct reader header = reader_of(filter->header, filter->header_length);
    uint8_t first = take_u8(&header), code = take_u8(&header);
    filter->unread = header.left ? take_big_endian(&header, header.left) : code;
    if (first & FRAME_EXTENSIONS || code & FRAME_MASKED || filter->unread > INT64_MAX)
        return false;
    if (first & FRAME_CONTROL)
        return code < LENGTH_IN_2_BYTES;
    filter->unwritten = filter->unread + filter->masked.length + mask_held(&filter->mask);
    if (!(first & FRAME_FINAL))
        filter->unwritten -= MIN(filter->unwritten, mask_reach(&filter->mask));
    write_frame_header(first, filter->unwritten, out);
    return true;
}

static void take_payload(struct body_filter *filter, const uint8_t *bytes, size_t length,
                         struct buffer *out)
{
    struct buffer *masked = &filter->masked;
    mask_feed(&filter->mask, bytes, length, masked);
    if (!filter->unread && (filter->header[0] & FRAME_FINAL || masked->length < filter->unwritten))
        mask_finish(&filter->mask, masked);
    size_t ready = (size_t)MIN(masked->length, filter->unwritten);
    buffer_append(out, buffer_bytes(masked), ready);
    buffer_consume(masked, ready);
    filter->unwritten -= ready;
}

static void take_control(struct body_filter *filter, const uint8_t *bytes, size_t length,
                         struct buffer *out)
{
    struct buffer *control = &filter->control;
    buffer_append(control, bytes, length);
    if (filter->unread)
        return;
    mask_whole(&filter->mask, buffer_bytes(control), control->length);
    write_frame_header(filter->header[0], control->length, out);
    buffer_append(out, buffer_bytes(control), control->length);
    buffer_free(control);
}

static bool feed_websocket(struct body_filter *filter, struct reader in, struct buffer *out)
{
    while (in.left) {
        if (!has_frame_header(filter)) {
            filter->header[filter->header_length++] = take_u8(&in);
            if (!has_frame_header(filter))
                continue;
            if (!begin_frame(filter, out))
                return false;
        }
        size_t step = (size_t)MIN(filter->unread, in.left);
        filter->unread -= step;
        (filter->header[0] & FRAME_CONTROL ? take_control : take_payload)(filter, take(&in, step),
                                                                          step, out);
        if (!filter->unread)
            filter->header_length = 0;
    }
    return true;
}

bool body_filter_feed(struct body_filter *filter, const uint8_t *bytes, size_t length,
                      struct buffer *out)
{
    if (filter->kind == BODY_WEBSOCKET)
        return feed_websocket(filter, reader_of(bytes, length), out);
    if (filter->kind == BODY_GRPC)
        feed_grpc(filter, reader_of(bytes, length), out);
    else
        mask_feed(&filter->mask, bytes, length, out);
    return true;
}

bool body_filter_holds(const struct body_filter *filter)
{
    return filter->kind != BODY_WEBSOCKET && mask_held(&filter->mask) > 0;
}

void body_filter_pause(struct body_filter *filter, struct buffer *out)
{
    if (body_filter_holds(filter))
        mask_pause(&filter->mask, out);
}

void body_filter_finish(struct body_filter *filter, struct buffer *out)
{
    if (body_filter_holds(filter))
        mask_finish(&filter->mask, out);
}

void body_filter_free(struct body_filter *filter)
{
    mask_free(&filter->mask);
    buffer_free(&filter->masked);
    buffer_free(&filter->control);
}
