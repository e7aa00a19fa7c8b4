/* From messages to HTTP/2's frames. */
#include <inttypes.h>

#include "base/text.h"
#include "http/http2_session.h"

enum {
    CREDIT_STEP = 64 * KIB,
    /* A stream that was reset before the server had room for it still waits its turn. */
    UNCLOSED_STREAMS_MAX = 4 * HTTP_STREAMS_MAX,
};

struct field_list {
    nghttp2_nv items[HTTP_FIELDS_MAX + 5];
    size_t count;
};

static void list_field(struct field_list *list, const char *name, const char *value)
{
    INVARIANT(list->count < COUNT_OF(list->items));
    list->items[list->count++] = (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name),
                                              strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static void list_fields(struct field_list *list, struct fields fields)
{
    for (struct field field; fields_next(&fields, &field);)
        list_field(list, field.name, field.value);
}

static ssize_t give_data(nghttp2_session *session, int32_t id, uint8_t *out, size_t capacity,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)source;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, id);
    if (!stream || stream->is_dropped || (!stream->pending.length && !stream->end_queued))
        return NGHTTP2_ERR_DEFERRED;
    size_t size = MIN(capacity, stream->pending.length);
    if (size)
        memcpy(out, buffer_bytes(&stream->pending), size);
    buffer_consume(&stream->pending, size);
    self->endpoint.queued -= size;
    if (stream->pending.length == 0)
        buffer_free(&stream->pending);
    if (stream->pending.length == 0 && stream->end_queued) {
        struct field_list list = {.count = 0};
        list_fields(&list, fields_of(&stream->trailers));
        *flags |= NGHTTP2_DATA_FLAG_EOF | (list.count ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (list.count && nghttp2_submit_trailer(session, id, list.items, list.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    stream->passed_on += size;
    if (stream->passed_on >= CREDIT_STEP) {
        endpoint_emit(&self->endpoint,
                      (struct http_message){.type = HTTP_CREDIT,
                                            .stream = stream->number,
                                            .number = (uint32_t)stream->passed_on});
        stream->passed_on = 0;
    }
    return (ssize_t)size;
}

int http2_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    self->endpoint.queued -= stream->head_size;
    stream->head_size = 0;
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM && stream->resets_when_sent && !stream->end_heard)
        http2_reset_stream(self, stream, RESET_NO_ERROR);
    return 0;
}

static bool send_head(struct http2 *self, struct stream *stream, const struct http_message *head)
{
    const nghttp2_data_provider provider = {.read_callback = give_data};
    const nghttp2_data_provider *body = head->has_body ? &provider : NULL;
    struct field_list list = {.count = 0};
    char status[8], length[24];
    text_format(status, sizeof status, "%u", head->status);
    text_format(length, sizeof length, "%" PRIu64, head->length);
    if (head->status) {
        list_field(&list, ":status", status);
    } else {
        list_field(&list, ":method", head->method);
        list_field(&list, ":scheme", "https");
        list_field(&list, ":authority", head->authority);
        list_field(&list, ":path", head->target);
    }
    list_fields(&list, head->fields);
    if (head->has_length)
        list_field(&list, "content-length", length);
    if (head->status && head->status < 200)
        return nghttp2_submit_headers(self->session, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                      list.items, list.count, NULL) >= 0;
    stream->head_sent = true;
    stream->end_queued = !head->has_body;
    stream->has_length = head->has_length && !head->status;
    stream->unwritten = head->length;
    self->endpoint.queued += stream->head_size = head->fields.length;
    if (head->status)
        return nghttp2_submit_response(self->session, stream->id, list.items, list.count, body) ==
               0;
    stream->id = nghttp2_submit_request(self->session, NULL, list.items, list.count, body, NULL);
    return stream->id > 0;
}

/* A server that turns this into HTTP/1.1 may believe the length, so it must be true. */
static bool send_body(struct http2 *self, struct stream *stream, const struct http_message *message)
{
    if (!stream->head_sent || stream->end_queued)
        return false;
    if (stream->has_length &&
        (message->type == HTTP_END ? stream->unwritten > 0 : message->size > stream->unwritten))
        return false;
    stream->unwritten -= message->size;
    stream->end_queued = message->type == HTTP_END;
    buffer_append(&stream->pending, message->data, message->size);
    buffer_append(&stream->trailers, message->fields.bytes, message->fields.length);
    self->endpoint.queued += message->size;
    nghttp2_session_resume_data(self->session, stream->id);
    return true;
}

/* RFC 9113 8.1: a server that has answered in full may stop the request with NO_ERROR. */
static void send_reset(struct http2 *self, struct stream *stream, uint32_t code)
{
    stream->resets_when_sent =
        self->endpoint.setup.is_server && code == RESET_NO_ERROR && stream->end_queued &&
        nghttp2_session_get_stream_local_close(self->session, stream->id) == 0;
    if (!stream->resets_when_sent)
        http2_reset_stream(self, stream, code);
}

static struct stream *stream_by_number(const struct http2 *self, uint32_t number)
{
    for (struct list *node = self->streams.next; node != &self->streams; node = node->next)
        if (CONTAINER_OF(node, struct stream, node)->number == number)
            return CONTAINER_OF(node, struct stream, node);
    return NULL;
}

bool http2_send(struct endpoint *endpoint, const struct http_message *message)
{
    struct http2 *self = CONTAINER_OF(endpoint, struct http2, endpoint);
    struct stream *stream = stream_by_number(self, message->stream);
    bool is_server = endpoint->setup.is_server, is_head = message->type == HTTP_HEAD;
    if (is_head && (message->websocket || is_server != (message->status != 0)))
        return false;
    if (is_head && !is_server)
        return !stream && self->stream_count < UNCLOSED_STREAMS_MAX &&
               send_head(self, http2_add_stream(self, -1, message->stream), message);
    if (message->type == HTTP_CLOSE && is_server && message->number == CLOSE_WHEN_IDLE) {
        self->closes_when_idle = true;
    } else if (message->type == HTTP_CLOSE && is_server && !self->is_closing) {
        self->is_closing = true;
        nghttp2_submit_goaway(self->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(self->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
    }
    if (!stream || stream->is_dropped)
        return true;
    if (is_head)
        return !stream->head_sent && send_head(self, stream, message);
    if (message->type == HTTP_DATA || message->type == HTTP_END)
        return send_body(self, stream, message);
    if (message->type == HTTP_RESET)
        send_reset(self, stream, message->number);
    if (message->type == HTTP_CREDIT) {
        size_t credit = MIN(message->number, stream->uncredited);
        stream->uncredited -= credit;
        nghttp2_session_consume_stream(self->session, stream->id, credit);
    }
    return true;
}
