/* The one serial line between the supervisor and init: messages, and byte streams with flow control
 * of their own, so that a stalled stream never holds up a signal. Neither end trusts the other. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/loop.h"

enum {
    TUNNELS_MAX = 120
};

enum stream_id {
    STREAM_STDIN,
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_WORKSPACE,
    STREAM_RESULTS,
    STREAM_ROOT,
    STREAM_COPIES,
    STREAM_FIRST_TUNNEL, /* each has two: towards the guest, and back */
    STREAM_COUNT = STREAM_FIRST_TUNNEL + 2 * TUNNELS_MAX
};

enum {
    CHANNEL_HEADER_SIZE = 6, /* type, stream, and a 32-bit length */
    CHANNEL_CHUNK_MAX = 64 * KIB,
    STREAM_WINDOW = 256 * KIB,
};

enum channel_frame {
    FRAME_MESSAGE,
    FRAME_DATA,
    FRAME_END,
    FRAME_CREDIT,
    FRAME_REFUSE
};

enum stream_role {
    STREAM_UNUSED,
    STREAM_SENDS,
    STREAM_RECEIVES
};

struct stream {
    struct channel *channel;
    enum stream_role role;
    struct watch watch; /* the local end; closed once the stream is over */
    uint32_t credit;    /* what the sender may still send */
    uint32_t consumed;  /* by the receiver, and not yet credited */
    struct buffer pending;
    uint32_t last_bytes; /* if not 0, the sender ends after so many, or when none is waiting */
    bool ended;          /* the sender has said so */
    bool has_received;   /* any byte at all */
};

struct channel {
    struct loop *loop;
    struct watch watch;
    size_t message_max;
    /* Returns false if the message is invalid. */
    bool (*on_message)(struct channel *channel, struct reader *message);
    struct buffer inbox, outbox;
    struct stream streams[STREAM_COUNT];
    size_t streams_touched;
    bool paused;
    bool is_held;
    size_t before_hold; /* of the outbox, what is still to be sent although it is held */
    bool closed;        /* for whatever reason */
    bool violated;      /* because the peer broke the protocol */
};

/* Owns `fd`. Set `message_max` and `on_message` first. */
void channel_open(struct channel *channel, struct loop *loop, int fd);
void channel_free(struct channel *channel);
/* While it is paused, nothing is read from it or delivered. */
void channel_pause(struct channel *channel, bool paused);
/* While it is held, nothing is sent that is queued from now on. */
void channel_hold(struct channel *channel, bool held);
/* Waits for the line and serves that alone, so no stream adds to what is on its way. */
void channel_serve_alone(struct channel *channel);
void channel_send(struct channel *channel, const void *message, size_t length);
/* Joins a stream that is unused or finished to a pipe or socket, which it owns. With -1 it
 * ends at once. */
void channel_attach(struct channel *channel, enum stream_id id, enum stream_role role, int fd);
/* Makes a stream unused, and tells nobody. Returns its local end if that was open, or -1. */
int channel_detach(struct channel *channel, enum stream_id id);

/* Ends a stream after what its pipe holds now, although someone may still have that open. */
void channel_wind_down(struct channel *channel, enum stream_id id);
/* Joins both of a tunnel's streams to a socket, which it owns. */
void channel_attach_tunnel(struct channel *channel, size_t tunnel, bool is_guest, int socket);
/* Whoever has its other end gets nothing further. The guest learns that when the channel goes on.
 */
void channel_cut_tunnel(struct channel *channel, size_t tunnel);
bool tunnel_finished(const struct channel *channel, size_t tunnel);

/* Its last byte has come, though it may not have been passed on yet. */
static inline bool stream_is_whole(const struct stream *stream)
{
    return stream->role == STREAM_UNUSED || stream->ended;
}

/* True also for one that was never attached. */
static inline bool stream_finished(const struct stream *stream)
{
    return stream->role == STREAM_UNUSED || (stream->ended && stream->watch.fd < 0);
}
