#include "gate/link/stream.h"

#include <errno.h>
#include <unistd.h>

#include "base/bytes.h"
#include "frame/headers.h"

enum {
    LENGTH_SIZE = 4,
    STREAM_FRAME_MAX =
        69632, /* QEMU's own buffer; a longer one means that we have lost our place */
};

struct pending {
    size_t start, end;
    uint8_t bytes[256 * KIB];
};

struct stream_link {
    struct link link;
    struct watch socket;
    bool readable;
    struct pending in, out;
};

static struct stream_link *stream_of(struct link *link)
{
    return CONTAINER_OF(link, struct stream_link, link);
}

static void compact(struct pending *pending)
{
    memmove(pending->bytes, pending->bytes + pending->start, pending->end - pending->start);
    pending->end -= pending->start;
    pending->start = 0;
}

static bool read_more(struct stream_link *stream)
{
    struct pending *in = &stream->in;
    if (!stream->readable)
        return false;
    compact(in);
    ssize_t count = read(stream->socket.fd, in->bytes + in->end, sizeof in->bytes - in->end);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        gate_end_link(stream->link.gate);
    in->end += (size_t)MAX(count, 0);
    return stream->readable = count > 0;
}

static bool receive(struct link *link, uint8_t record[BH_RECORD_MAX], size_t *length)
{
    struct stream_link *stream = stream_of(link);
    do {
        struct reader in =
            reader_of(stream->in.bytes + stream->in.start, stream->in.end - stream->in.start);
        size_t size = take_be32(&in);
        if (size > STREAM_FRAME_MAX) {
            gate_count(link->gate, LINK_MESSAGE);
            gate_end_link(link->gate);
            return false;
        }
        const uint8_t *frame = take(&in, size);
        if (frame) {
            memset(record, 0, BH_HEADER_SIZE);
            memcpy(record + BH_HEADER_SIZE, frame, MIN(size, BH_FRAME_MAX));
            stream->in.start += LENGTH_SIZE + size;
            *length = BH_HEADER_SIZE + size;
            return true;
        }
    } while (read_more(stream));
    return false;
}

/* A VMM that has gone is noticed by the read, after what it sent before. */
static void flush(struct link *link)
{
    struct pending *out = &stream_of(link)->out;
    for (ssize_t count = 1; count > 0 && out->start < out->end;) {
        count = write(stream_of(link)->socket.fd, out->bytes + out->start, out->end - out->start);
        out->start += (size_t)MAX(count, 0);
    }
    if (out->start == out->end)
        out->start = out->end = 0;
}

static enum delivery send_record(struct link *link, const uint8_t *record, size_t length)
{
    struct pending *out = &stream_of(link)->out;
    size_t size = length - BH_HEADER_SIZE;
    if (LENGTH_SIZE + size > sizeof out->bytes - out->end) {
        flush(link);
        if (out->end - out->start > sizeof out->bytes / 2)
            return DELIVER_LATER;
        compact(out);
    }
    store_be32(out->bytes + out->end, (uint32_t)size);
    memcpy(out->bytes + out->end + LENGTH_SIZE, record + BH_HEADER_SIZE, size);
    out->end += LENGTH_SIZE + size;
    return DELIVERED;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
    CONTAINER_OF(watch, struct stream_link, socket)->readable |= events != EPOLLOUT;
}

static void attach(struct link *link, int fd)
{
    struct stream_link *stream = stream_of(link);
    stream->socket = (struct watch){.fd = fd, .ready = socket_ready};
    stream->in.start = stream->in.end = stream->out.start = stream->out.end = 0;
    watch_set(&link->gate->loop, &stream->socket, EPOLLIN | EPOLLOUT | EPOLLET);
}

static void detach(struct link *link)
{
    watch_close(&link->gate->loop, &stream_of(link)->socket);
}

struct link *stream_link_new(struct gate *gate)
{
    struct stream_link *stream = allocate(1, sizeof *stream);
    stream->link = (struct link){.gate = gate,
                                 .attach = attach,
                                 .detach = detach,
                                 .receive = receive,
                                 .send = send_record,
                                 .flush = flush};
    return &stream->link;
}
