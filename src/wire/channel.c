#include "wire/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"

enum {
    OUTBOX_PAUSE = 2 * CHANNEL_CHUNK_MAX, /* streams wait above this, so messages stay prompt */
    OUTBOX_MAX = 16 * MIB,                /* reached only if the peer has stopped reading */
};

static void close_channel(struct channel *channel, bool violated)
{
    channel->closed = true;
    channel->violated |= violated;
    watch_close(channel->loop, &channel->watch);
}

static size_t sendable(const struct channel *channel)
{
    return channel->is_held ? channel->before_hold : channel->outbox.length;
}

static void update_watches(struct channel *channel)
{
    if (!channel->closed)
        watch_set(channel->loop, &channel->watch,
                  channel->paused ? 0 : EPOLLIN | (sendable(channel) ? EPOLLOUT : 0));
    bool has_room = !channel->closed && channel->outbox.length < OUTBOX_PAUSE;
    for (size_t i = 0; i < channel->streams_touched; i++) {
        struct stream *stream = &channel->streams[i];
        if (stream->role == STREAM_SENDS && stream->watch.fd >= 0)
            watch_set(channel->loop, &stream->watch, has_room && stream->credit ? EPOLLIN : 0);
        if (stream->role == STREAM_RECEIVES && stream->watch.fd >= 0)
            watch_set(channel->loop, &stream->watch,
                      stream->pending.length && !channel->paused ? EPOLLOUT : 0);
    }
}

/* False if the reader is gone. A kernel that is short of memory is asked again. */
static bool drain(int fd, struct buffer *buffer, size_t left_over)
{
    while (buffer->length > left_over) {
        ssize_t count = write(fd, buffer_bytes(buffer), buffer->length - left_over);
        if (count <= 0)
            return count == 0 || errno == EAGAIN || errno == EINTR || errno == ENOMEM ||
                   errno == ENOBUFS || errno == ENOSPC;
        buffer_consume(buffer, (size_t)count);
    }
    return true;
}

static void send_more(struct stream *stream);

static void settle(struct channel *channel)
{
    for (struct stream *stream = channel->streams; stream < channel->streams + STREAM_FIRST_TUNNEL;
         stream++)
        while (stream->last_bytes && stream->credit && !stream->ended)
            send_more(stream);
    /* What the peer wrote before it left is still to be read, and the read will see it go. */
    size_t held_back = channel->outbox.length - sendable(channel);
    if (!channel->closed && !drain(channel->watch.fd, &channel->outbox, held_back))
        buffer_consume(&channel->outbox, channel->outbox.length - held_back);
    channel->before_hold = channel->outbox.length - held_back;
    if (channel->outbox.length > OUTBOX_MAX)
        close_channel(channel, true);
    update_watches(channel);
}

static void queue_frame(struct channel *channel, enum channel_frame type, size_t id,
                        const void *payload, size_t length)
{
    size_t size = CHANNEL_HEADER_SIZE + length;
    struct writer out = writer_of(buffer_reserve(&channel->outbox, size), size);
    put_u8(&out, type);
    put_u8(&out, id);
    put_le32(&out, length);
    put_bytes(&out, payload, length);
    channel->outbox.length += size;
}

static void queue_for(struct stream *stream, enum channel_frame type, const void *payload,
                      size_t length)
{
    queue_frame(stream->channel, type, (size_t)(stream - stream->channel->streams), payload,
                length);
}

static void end_sending(struct stream *stream)
{
    if (!stream->ended)
        queue_for(stream, FRAME_END, NULL, 0);
    stream->ended = true;
    watch_close(stream->channel->loop, &stream->watch);
}

static void send_more(struct stream *stream)
{
    uint8_t chunk[CHANNEL_CHUNK_MAX];
    ssize_t count = read(stream->watch.fd, chunk, MIN(sizeof chunk, stream->credit));
    if (count > 0) {
        stream->credit -= (uint32_t)count;
        queue_for(stream, FRAME_DATA, chunk, (size_t)count);
    }
    if (count > 0 && stream->last_bytes > count)
        stream->last_bytes -= (uint32_t)count;
    else if (stream->last_bytes || count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        end_sending(stream);
}

static void deliver_pending(struct stream *stream)
{
    size_t before = stream->pending.length;
    if (stream->watch.fd >= 0 && !drain(stream->watch.fd, &stream->pending, 0)) {
        /* The sender closes its own pipe in turn, so its writer gets SIGPIPE as a local one would.
         */
        queue_for(stream, FRAME_REFUSE, NULL, 0);
        watch_close(stream->channel->loop, &stream->watch);
    }
    if (stream->watch.fd < 0) {
        buffer_free(&stream->pending);
        return;
    }
    stream->consumed += (uint32_t)(before - stream->pending.length);
    if (stream->ended && stream->pending.length == 0) {
        shutdown(stream->watch.fd, SHUT_WR); /* a tunnel's socket is still open for reading */
        watch_close(stream->channel->loop, &stream->watch);
    } else if (stream->consumed >= STREAM_WINDOW / 4) {
        uint8_t amount[4];
        struct writer out = writer_of(amount, sizeof amount);
        put_le32(&out, stream->consumed);
        queue_for(stream, FRAME_CREDIT, amount, sizeof amount);
        stream->credit += stream->consumed;
        stream->consumed = 0;
    }
}

static void stream_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct stream *stream = CONTAINER_OF(watch, struct stream, watch);
    if (stream->role == STREAM_SENDS)
        send_more(stream);
    else
        deliver_pending(stream);
    settle(stream->channel);
}

static bool take_from_sender(struct stream *stream, uint8_t type, struct reader *payload)
{
    if (stream->role != STREAM_RECEIVES || stream->ended || payload->left > stream->credit)
        return false;
    stream->ended = type == FRAME_END;
    stream->credit -= (uint32_t)payload->left;
    stream->has_received |= payload->left > 0;
    if (payload->left > 0)
        buffer_append(&stream->pending, payload->at, payload->left);
    deliver_pending(stream);
    return true;
}

static bool take_frame(struct channel *channel, uint8_t type, uint8_t id, struct reader *payload)
{
    if (type == FRAME_MESSAGE)
        return channel->on_message(channel, payload);
    if (id >= STREAM_COUNT)
        return false;
    struct stream *stream = &channel->streams[id];
    if (type == FRAME_DATA || type == FRAME_END)
        return take_from_sender(stream, type, payload);
    if (stream->role != STREAM_SENDS)
        return false;
    if (type == FRAME_REFUSE) {
        end_sending(stream);
        return true;
    }
    uint32_t amount = take_le32(payload);
    if (type != FRAME_CREDIT || !reader_finished(payload) ||
        amount > STREAM_WINDOW - stream->credit)
        return false;
    stream->credit += amount;
    return true;
}

static void take_frames(struct channel *channel)
{
    while (channel->inbox.length >= CHANNEL_HEADER_SIZE) {
        struct reader in = reader_of(buffer_bytes(&channel->inbox), channel->inbox.length);
        uint8_t type = take_u8(&in), id = take_u8(&in);
        size_t length = take_le32(&in);
        bool fits = length <= (type == FRAME_MESSAGE ? channel->message_max : CHANNEL_CHUNK_MAX);
        if (fits && length > in.left)
            return;
        if (!fits || !take_frame(channel, type, id, &(struct reader){in.at, length, false})) {
            close_channel(channel, true);
            return;
        }
        buffer_consume(&channel->inbox, CHANNEL_HEADER_SIZE + length);
    }
}

static void channel_ready(struct watch *watch, uint32_t events)
{
    /* A virtio port gives one page a read. */
    enum {
        READS_PER_TURN = 16
    };
    struct channel *channel = CONTAINER_OF(watch, struct channel, watch);
    bool gone = false;
    for (int i = 0; events & ~(uint32_t)EPOLLOUT && i < READS_PER_TURN; i++) {
        uint8_t *space = buffer_reserve(&channel->inbox, CHANNEL_CHUNK_MAX);
        ssize_t count = read(watch->fd, space, CHANNEL_CHUNK_MAX);
        if (count <= 0) {
            gone = count == 0 || (errno != EAGAIN && errno != EINTR);
            break;
        }
        channel->inbox.length += (size_t)count;
    }
    take_frames(channel);
    if (gone)
        close_channel(channel, false);
    settle(channel);
}

void channel_open(struct channel *channel, struct loop *loop, int fd)
{
    INVARIANT(set_nonblocking(fd));
    channel->loop = loop;
    channel->watch = (struct watch){.fd = fd, .ready = channel_ready};
    update_watches(channel);
}

void channel_free(struct channel *channel)
{
    if (!channel->loop)
        return;
    close_channel(channel, false);
    buffer_free(&channel->inbox);
    buffer_free(&channel->outbox);
    for (size_t i = 0; i < channel->streams_touched; i++) {
        if (channel->streams[i].role != STREAM_UNUSED)
            watch_close(channel->loop, &channel->streams[i].watch);
        buffer_free(&channel->streams[i].pending);
    }
}

void channel_pause(struct channel *channel, bool paused)
{
    channel->paused = paused;
    update_watches(channel);
}

void channel_hold(struct channel *channel, bool held)
{
    channel->is_held = held;
    channel->before_hold = channel->outbox.length;
    settle(channel);
}

void channel_serve_alone(struct channel *channel)
{
    struct pollfd line = {channel->watch.fd, POLLIN | (sendable(channel) ? POLLOUT : 0), 0};
    if (poll(&line, 1, -1) > 0)
        channel_ready(&channel->watch, line.revents == POLLOUT ? EPOLLOUT : EPOLLIN);
}

void channel_send(struct channel *channel, const void *message, size_t length)
{
    queue_frame(channel, FRAME_MESSAGE, 0, message, length);
    settle(channel);
}

void channel_attach(struct channel *channel, enum stream_id id, enum stream_role role, int fd)
{
    INVARIANT(stream_finished(&channel->streams[id]));
    bool is_open = set_nonblocking(fd);
    buffer_free(&channel->streams[id].pending);
    channel->streams_touched = MAX(channel->streams_touched, (size_t)id + 1);
    channel->streams[id] = (struct stream){.channel = channel,
                                           .role = role,
                                           .watch = {.fd = fd, .ready = stream_ready},
                                           .credit = STREAM_WINDOW};
    if (!is_open && role == STREAM_SENDS)
        end_sending(&channel->streams[id]);
    if (!is_open && role == STREAM_RECEIVES)
        queue_for(&channel->streams[id], FRAME_REFUSE, NULL, 0);
    update_watches(channel);
}

int channel_detach(struct channel *channel, enum stream_id id)
{
    struct stream *stream = &channel->streams[id];
    if (stream->role == STREAM_UNUSED)
        return -1;
    int fd = stream->watch.fd;
    if (fd >= 0)
        watch_set(channel->loop, &stream->watch, 0);
    buffer_free(&stream->pending);
    *stream = (struct stream){0};
    return fd;
}

void channel_wind_down(struct channel *channel, enum stream_id id)
{
    enum {
        PIPE_SIZE_MAX = MIB
    };
    if (channel->streams[id].role == STREAM_SENDS)
        channel->streams[id].last_bytes = PIPE_SIZE_MAX;
    settle(channel);
}

void channel_attach_tunnel(struct channel *channel, size_t tunnel, bool is_guest, int socket)
{
    enum stream_id inward = STREAM_FIRST_TUNNEL + 2 * (unsigned)tunnel;
    channel_attach(channel, inward + is_guest, STREAM_SENDS, fcntl(socket, F_DUPFD_CLOEXEC, 0));
    channel_attach(channel, inward + !is_guest, STREAM_RECEIVES, socket);
}

void channel_cut_tunnel(struct channel *channel, size_t tunnel)
{
    const struct stream *pair = &channel->streams[STREAM_FIRST_TUNNEL + 2 * tunnel];
    for (const struct stream *stream = pair; stream < pair + 2; stream++)
        if (!stream_finished(stream))
            shutdown(stream->watch.fd, SHUT_RDWR);
}

bool tunnel_finished(const struct channel *channel, size_t tunnel)
{
    const struct stream *pair = &channel->streams[STREAM_FIRST_TUNNEL + 2 * tunnel];
    return stream_finished(pair) && stream_finished(pair + 1);
}
