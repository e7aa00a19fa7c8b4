/* From HTTP/2's frames to messages. */
#include <strings.h>

#include "base/text.h"
#include "http/http2_session.h"

enum {
    /* A few bytes of HPACK can stand for a whole head, so reading pauses after this much. */
    FIELDS_PER_STEP_MAX = 256 * KIB
};

static void emit(struct http2 *self, const struct stream *stream, struct http_message message)
{
    message.stream = stream->number;
    if (!stream->is_dropped)
        endpoint_emit(&self->endpoint, message);
}

/* The answer to it, or a reset, comes back as a message. */
static void give_up(struct http2 *self, struct stream *stream, enum http_fault fault)
{
    stream->fault = fault;
    stream->end_heard = true;
    emit(self, stream, (struct http_message){.type = HTTP_FAULT, .number = fault});
}

static int section_begins(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *self = context;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        http2_add_stream(self, frame->hd.stream_id, (uint32_t)frame->hd.stream_id);
    return 0;
}

/* RFC 9113 forbids blanks around a value, but servers do send them. */
static void add_trimmed(struct buffer *fields, const char *name, const char *value, size_t length)
{
    size_t start = strspn(value, " \t");
    while (length > start && strchr(" \t", value[length - 1]))
        length--;
    buffer_append(fields, name, strlen(name) + 1);
    buffer_append(fields, value + start, length - start);
    buffer_append(fields, "", 1);
}

static int field_arrives(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                         size_t name_length, const uint8_t *value, size_t value_length,
                         uint8_t flags, void *context)
{
    (void)session;
    (void)flags;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, frame->hd.stream_id);
    const char *text = (const char *)name;
    if (!stream || stream->fault)
        return 0;
    size_t size = name_length + value_length + 2;
    bool is_ours = text[0] == ':' || text_equal(text, "host") || text_equal(text, "content-length");
    if (stream->pseudo_fields.length + stream->fields.length + size > HTTP_HEAD_MAX)
        stream->fault = text_equal(text, ":path") ? FAULT_LONG_TARGET : FAULT_TOO_LARGE;
    else if (is_ours || !http_field_is_reserved(text))
        add_trimmed(is_ours ? &stream->pseudo_fields : &stream->fields, text, (const char *)value,
                    value_length);
    self->fields_heard += size;
    return self->fields_heard > FIELDS_PER_STEP_MAX ? NGHTTP2_ERR_PAUSE : 0;
}

/* nghttp2 has seen to it that the required ones are there, once, and that numbers are numbers. */
static enum http_fault read_pseudo_fields(struct fields pseudo, struct http_message *head)
{
    const char *status = fields_find(pseudo, ":status"), *host = fields_find(pseudo, "host");
    const char *length = fields_find(pseudo, "content-length");
    head->has_length = length != NULL;
    head->length = length ? strtoull(length, NULL, 10) : 0;
    if (status) {
        head->status = (uint16_t)strtoul(status, NULL, 10);
        return head->status >= 100 && head->status != 101 ? FAULT_NONE : FAULT_START_LINE;
    }
    head->method = fields_find(pseudo, ":method");
    head->target = fields_find(pseudo, ":path");
    head->authority = fields_find(pseudo, ":authority");
    head->authority = head->authority ? head->authority : host;
    if (!head->authority || (host && strcasecmp(host, head->authority) != 0))
        return FAULT_HOST;
    return head->method && head->target ? FAULT_NONE : FAULT_TUNNEL;
}

static void section_ends(struct http2 *self, struct stream *stream, bool ends_stream)
{
    struct http_message message = {.type = stream->head_heard ? HTTP_END : HTTP_HEAD,
                                   .has_body = !ends_stream,
                                   .fields = fields_of(&stream->fields)};
    enum http_fault fault = stream->fault;
    if (!fault && !stream->head_heard)
        fault = read_pseudo_fields(fields_of(&stream->pseudo_fields), &message);
    if (!fault)
        fault = http_message_check(&message);
    stream->head_heard |= !message.status || message.status >= 200;
    stream->end_heard = ends_stream;
    if (fault)
        give_up(self, stream, fault);
    else
        emit(self, stream, message);
    buffer_free(&stream->pseudo_fields);
    buffer_free(&stream->fields);
}

static int frame_arrives(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_GOAWAY && !self->endpoint.setup.is_server)
        endpoint_emit(&self->endpoint, (struct http_message){.type = HTTP_CLOSE});
    if (!stream || stream->end_heard)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) {
        section_ends(self, stream, ends_stream);
    } else if (frame->hd.type == NGHTTP2_DATA && ends_stream) {
        stream->end_heard = true;
        emit(self, stream, (struct http_message){.type = HTTP_END});
    }
    return 0;
}

static int data_arrives(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                        size_t length, void *context)
{
    (void)flags;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, id);
    nghttp2_session_consume_connection(session, length);
    if (!stream || stream->end_heard || length == 0) {
        nghttp2_session_consume_stream(session, id, length);
        return 0;
    }
    stream->uncredited += length;
    emit(self, stream, (struct http_message){.type = HTTP_DATA, .data = bytes, .size = length});
    return 0;
}

/* nghttp2 resets the stream, or ends the connection. */
static int frame_is_invalid(nghttp2_session *session, const nghttp2_frame *frame, int reason,
                            void *context)
{
    (void)session;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, frame->hd.stream_id);
    if (stream && (reason == NGHTTP2_ERR_HTTP_HEADER || reason == NGHTTP2_ERR_HTTP_MESSAGING)) {
        give_up(self, stream, FAULT_NONE);
        stream->is_dropped = true;
    }
    return 0;
}

/* Without this, nghttp2 would drop some such fields and pass the rest on. */
static int field_is_invalid(nghttp2_session *session, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_length, const uint8_t *value,
                            size_t value_length, uint8_t flags, void *context)
{
    (void)session, (void)name, (void)name_length, (void)value, (void)value_length, (void)flags;
    struct stream *stream = http2_stream_by_id(context, frame->hd.stream_id);
    if (stream)
        stream->fault = FAULT_FIELD;
    return 0;
}

static int stream_closes(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)session;
    struct http2 *self = context;
    struct stream *stream = http2_stream_by_id(self, id);
    if (!stream)
        return 0;
    bool is_complete = stream->end_heard && stream->end_queued && code == NGHTTP2_NO_ERROR;
    struct http_message reset = {.type = HTTP_RESET, .stream = stream->number, .number = code};
    bool is_news = !is_complete && !stream->is_dropped;
    http2_remove_stream(self, stream);
    if (is_news)
        endpoint_emit(&self->endpoint, reset);
    return 0;
}

void http2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, section_begins);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, field_arrives);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, field_is_invalid);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, frame_arrives);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, frame_is_invalid);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, data_arrives);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, stream_closes);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, http2_frame_sent);
}
