/* An HTTP/2 connection and its streams. Flow control runs from end to end: a stream's window opens
 * only as the other process passes its bytes on. */
#include "http/http2_session.h"

enum {
    /* A server may be far away. The guest is not. */
    REPLY_WINDOW = 2 * MIB,
    REQUEST_WINDOW = 512 * KIB,
    CONNECTION_WINDOW = GIB,
};

struct stream *http2_add_stream(struct http2 *self, int32_t id, uint32_t number)
{
    struct stream *stream = allocate(1, sizeof *stream);
    *stream = (struct stream){.id = id, .number = number};
    list_append(&self->streams, &stream->node);
    self->stream_count++;
    return stream;
}

struct stream *http2_stream_by_id(const struct http2 *self, int32_t id)
{
    for (struct list *node = self->streams.next; node != &self->streams; node = node->next)
        if (CONTAINER_OF(node, struct stream, node)->id == id)
            return CONTAINER_OF(node, struct stream, node);
    return NULL;
}

void http2_remove_stream(struct http2 *self, struct stream *stream)
{
    self->endpoint.queued -= stream->pending.length + stream->head_size;
    self->stream_count--;
    list_remove(&stream->node);
    buffer_free(&stream->pseudo_fields);
    buffer_free(&stream->fields);
    buffer_free(&stream->pending);
    buffer_free(&stream->trailers);
    free(stream);
}

void http2_reset_stream(struct http2 *self, struct stream *stream, uint32_t code)
{
    stream->is_dropped = true;
    nghttp2_submit_rst_stream(self->session, NGHTTP2_FLAG_NONE, stream->id, code);
}

static void write_out(struct http2 *self)
{
    struct buffer *out = self->endpoint.setup.out;
    const uint8_t *bytes;
    ssize_t size = 0;
    while (out->length < ENDPOINT_OUTPUT_HIGH &&
           (size = nghttp2_session_mem_send(self->session, &bytes)) > 0)
        buffer_append(out, bytes, (size_t)size);
    if (size < 0)
        endpoint_finish(&self->endpoint, true);
}

static void read_in(struct http2 *self)
{
    struct endpoint *endpoint = &self->endpoint;
    struct buffer *in = endpoint->setup.in;
    self->fields_heard = 0;
    ssize_t size = nghttp2_session_mem_recv(
        self->session, in->length ? buffer_bytes(in) : (const uint8_t *)"", in->length);
    if (size < 0)
        endpoint_finish(endpoint, true);
    else
        buffer_consume(in, (size_t)size);
}

/* What is complete is still delivered. The courier answers every request that it has sent on, so
 * one without an answer never left, and may be tried again. */
static void wind_down(struct http2 *self)
{
    self->closes_when_idle = true;
    for (struct list *node = self->streams.next; node != &self->streams; node = node->next) {
        const struct stream *stream = CONTAINER_OF(node, struct stream, node);
        const struct http_message reset = {.type = HTTP_RESET,
                                           .stream = stream->number,
                                           .number = stream->end_queued  ? RESET_NO_ERROR
                                                     : stream->head_sent ? RESET_INTERNAL_ERROR
                                                                         : RESET_REFUSED};
        http2_send(&self->endpoint, &reset);
    }
}

static void tell_of_unfinished(struct http2 *self)
{
    for (struct list *node = self->streams.next; node != &self->streams; node = node->next) {
        struct stream *stream = CONTAINER_OF(node, struct stream, node);
        if (stream->is_dropped || stream->end_heard)
            continue;
        stream->is_dropped = true;
        endpoint_emit(&self->endpoint, (struct http_message){.type = HTTP_FAULT,
                                                             .stream = stream->number,
                                                             .number = FAULT_CUT_SHORT});
    }
}

static void advance(struct endpoint *endpoint, bool may_read)
{
    struct http2 *self = CONTAINER_OF(endpoint, struct http2, endpoint);
    if (endpoint->finished)
        return;
    if (may_read)
        read_in(self);
    if (endpoint->orphaned && endpoint->setup.is_server)
        wind_down(self);
    else if (endpoint->orphaned)
        nghttp2_session_terminate_session(self->session, NGHTTP2_NO_ERROR);
    if (!endpoint->finished)
        write_out(self);
    /* Some clients take no frame after GOAWAY, so one of our own making comes last. */
    if (self->closes_when_idle && self->stream_count == 0 && !endpoint->finished) {
        http2_send(endpoint, &(struct http_message){.type = HTTP_CLOSE});
        write_out(self);
    }
    if ((may_read && endpoint->input_ended && endpoint->setup.in->length == 0) ||
        (!nghttp2_session_want_read(self->session) && !nghttp2_session_want_write(self->session)))
        endpoint_finish(endpoint, false);
    if (endpoint->finished)
        tell_of_unfinished(self);
}

static void release(struct endpoint *endpoint)
{
    struct http2 *self = CONTAINER_OF(endpoint, struct http2, endpoint);
    nghttp2_session_del(self->session);
    for (struct list *node = self->streams.next, *next; node != &self->streams; node = next) {
        next = node->next;
        http2_remove_stream(self, CONTAINER_OF(node, struct stream, node));
    }
    free(self);
}

static void open_session(struct http2 *self, bool is_server)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    INVARIANT(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    http2_set_callbacks(callbacks);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_max_send_header_block_length(options, 2 * HTTP_HEAD_MAX);
    /* A table shared by the guest's fields and a secret would make sizes tell of the secret. */
    if (!is_server)
        nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);
    INVARIANT((is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
                  &self->session, callbacks, self, options) == 0);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

struct endpoint *http2_new(const struct endpoint_setup *setup)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, setup->is_server ? REQUEST_WINDOW : REPLY_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_MAX},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    struct http2 *self = allocate(1, sizeof *self);
    self->endpoint =
        (struct endpoint){.setup = *setup, .send = http2_send, .advance = advance, .free = release};
    list_init(&self->streams);
    open_session(self, setup->is_server);
    INVARIANT(nghttp2_submit_settings(self->session, NGHTTP2_FLAG_NONE, settings,
                                      COUNT_OF(settings) - setup->is_server) == 0 &&
              nghttp2_session_set_local_window_size(self->session, NGHTTP2_FLAG_NONE, 0,
                                                    CONNECTION_WINDOW) == 0);
    return &self->endpoint;
}
