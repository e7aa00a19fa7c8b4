/* Masks a reply's body. Where that is made of messages, it knows where they end, so that none is
 * kept waiting and no fragment's header can split an echo. */
#pragma once

#include "courier/mask.h"

enum body_kind {
    BODY_PLAIN,
    BODY_GRPC,
    BODY_WEBSOCKET,
};

struct body_filter {
    enum body_kind kind;
    struct mask mask;
    uint8_t header[10];
    size_t header_length;
    uint64_t unread; /* of the message or frame */
    /* Only for WebSocket. */
    uint64_t unwritten;
    struct buffer masked, control;
};

/* False if the bytes cannot be masked: a WebSocket frame is compressed or malformed. */
MUST_CHECK bool body_filter_feed(struct body_filter *filter, const uint8_t *bytes, size_t length,
                                 struct buffer *out);
/* Whether body_filter_pause() might release anything. */
bool body_filter_holds(const struct body_filter *filter);
void body_filter_pause(struct body_filter *filter, struct buffer *out);
void body_filter_finish(struct body_filter *filter, struct buffer *out);
void body_filter_free(struct body_filter *filter);
