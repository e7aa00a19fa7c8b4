/* What the two halves of the HTTP/2 endpoint share. nghttp2 does the framing. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/list.h"
#include "http/endpoint.h"

struct stream {
    struct list node;
    int32_t id;      /* with the peer */
    uint32_t number; /* in messages */
    bool is_dropped; /* nothing more is said or taken about it */

    struct buffer pseudo_fields, fields; /* of the section that is being read */
    enum http_fault fault;
    bool head_heard, end_heard;
    size_t uncredited;

    struct buffer pending, trailers;
    size_t head_size, passed_on;
    bool head_sent, end_queued, has_length;
    uint64_t unwritten;
    bool resets_when_sent;
};

struct http2 {
    struct endpoint endpoint;
    nghttp2_session *session;
    struct list streams;
    size_t stream_count;
    size_t fields_heard; /* bytes, in this step */
    bool closes_when_idle, is_closing;
};

struct stream *http2_add_stream(struct http2 *self, int32_t id, uint32_t number);
struct stream *http2_stream_by_id(const struct http2 *self, int32_t id);
void http2_remove_stream(struct http2 *self, struct stream *stream);
void http2_reset_stream(struct http2 *self, struct stream *stream, uint32_t code);

void http2_set_callbacks(nghttp2_session_callbacks *callbacks);
bool http2_send(struct endpoint *endpoint, const struct http_message *message);
/* For nghttp2 to call once a frame has gone. */
int http2_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context);
