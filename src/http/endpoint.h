/* One end of an HTTP connection, of either version and either role. It turns the peer's bytes into
 * messages and messages into bytes, and does no input or output itself. */
#pragma once

#include "wire/http_message.h"

enum {
    ENDPOINT_OUTPUT_HIGH = 64 * KIB, /* it adds nothing of its own accord beyond this */
    /* HTTP/2's error codes. */
    RESET_NO_ERROR = 0,
    RESET_INTERNAL_ERROR = 2,
    RESET_REFUSED = 7,
    RESET_CANCEL = 8,
};

struct endpoint_setup {
    bool is_server;
    struct buffer *in, *out;
    /* May call send(), which never calls it. */
    void (*heard)(void *context, const struct http_message *message);
    void *context;
};

struct endpoint {
    struct endpoint_setup setup;
    /* False if no honest sender would have. What comes too late for its stream is dropped. */
    bool (*send)(struct endpoint *endpoint, const struct http_message *message);
    void (*advance)(struct endpoint *endpoint, bool may_read);
    void (*free)(struct endpoint *endpoint);

    /* The owner's to set. */
    bool input_ended, input_failed;
    bool orphaned; /* no more messages will be sent */

    size_t queued;     /* bytes that wait for the peer's flow control */
    bool output_ended; /* nothing follows what is in `out` */
    bool finished, aborted;
};

struct endpoint *http1_new(const struct endpoint_setup *setup);
struct endpoint *http2_new(const struct endpoint_setup *setup);

static inline struct endpoint *endpoint_new(enum http_version version,
                                            const struct endpoint_setup *setup)
{
    return version == HTTP_2 ? http2_new(setup) : http1_new(setup);
}

static inline void endpoint_emit(const struct endpoint *endpoint, struct http_message message)
{
    endpoint->setup.heard(endpoint->setup.context, &message);
}

static inline void endpoint_finish(struct endpoint *endpoint, bool aborted)
{
    endpoint->aborted |= aborted && !endpoint->finished;
    endpoint->finished = endpoint->output_ended = true;
}
