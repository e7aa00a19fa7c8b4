/* An HTTP/1.1 connection: one exchange at a time, so that nothing is ever pipelined onwards. */
#include "base/text.h"
#include "http/endpoint.h"
#include "http/http1_syntax.h"

enum reading {
    READING_HEAD,
    READING_SIZED,
    READING_CHUNK_LINE,
    READING_CHUNK,
    READING_CHUNK_END,
    READING_TRAILERS,
    READING_TO_END,
    READING_DONE,
};

enum writing {
    WRITING_HEAD,
    WRITING_SIZED,
    WRITING_CHUNKED,
    WRITING_TO_END,
    WRITING_DONE,
};

struct exchange {
    bool is_open;
    enum reading reading;
    enum writing writing;
    uint64_t unread, unwritten;
    bool is_old, is_head, wants_websocket, is_tunnel, is_last;
    bool reply_begun;
};

struct http1 {
    struct endpoint endpoint;
    struct exchange now;
    uint32_t stream;
    size_t scanned;
    struct buffer options; /* of the last head that was read */
    bool is_reused, told_close;
};

static void emit(struct http1 *self, struct http_message message)
{
    message.stream = self->stream;
    endpoint_emit(&self->endpoint, message);
}

/* A guest is still owed an answer. A server has nothing more to give. */
static void give_up(struct http1 *self, enum http_fault fault)
{
    bool is_server = self->endpoint.setup.is_server;
    self->stream += is_server && !self->now.is_open;
    self->now.is_open = self->now.is_last = true;
    self->now.reading = READING_DONE;
    if (!is_server || fault == FAULT_CUT_SHORT)
        endpoint_finish(&self->endpoint, true);
    emit(self, (struct http_message){.type = HTTP_FAULT, .number = fault});
}

static void note_request(struct http1 *self, const struct http_message *head)
{
    self->now.is_open = true;
    self->now.is_head = text_equal(head->method, "HEAD");
    self->now.wants_websocket = head->websocket;
}

static void open_tunnel(struct exchange *now)
{
    now->is_tunnel = true;
    now->reading = READING_TO_END;
    now->writing = WRITING_TO_END;
}

static bool forbids_body(const struct exchange *now, uint16_t status)
{
    return status && (now->is_head || status < 200 || status == 204 || status == 304);
}

static enum http_fault take_head(struct http1 *self, char *section)
{
    AUTO_BUFFER struct buffer fields = {0};
    struct exchange *now = &self->now;
    struct http1_head parsed;
    struct http_message *head = &parsed.message;
    bool is_request = self->endpoint.setup.is_server;
    if (is_request && section[0] == '\r') /* RFC 9112 2.2 */
        return FAULT_NONE;
    enum http_fault fault = http1_parse_head(section, is_request, &self->options, &fields, &parsed);
    if (fault || (head->status == 101 && !now->wants_websocket))
        return fault ? fault : FAULT_TUNNEL;
    if (is_request) {
        self->stream++;
        note_request(self, head);
        now->is_old = parsed.is_old;
    }
    head->has_body &= !forbids_body(now, head->status);
    now->unread = head->length;
    if (head->status == 101) {
        open_tunnel(now);
        head->has_body = true;
        head->has_length = false;
    } else if (is_request || head->status >= 200) {
        now->reading = !head->has_body     ? READING_DONE
                       : parsed.is_chunked ? READING_CHUNK_LINE
                       : head->has_length  ? READING_SIZED
                                           : READING_TO_END;
        now->is_last |= head->last |= now->reading == READING_TO_END;
    }
    emit(self, *head);
    return FAULT_NONE;
}

static enum http_fault take_trailers(struct http1 *self, char *section)
{
    AUTO_BUFFER struct buffer fields = {0};
    struct http_message end;
    enum http_fault fault = http1_parse_trailers(section, &self->options, &fields, &end);
    if (!fault) {
        self->now.reading = READING_DONE;
        emit(self, end);
    }
    return fault;
}

static size_t take_data(struct http1 *self)
{
    const struct buffer *in = self->endpoint.setup.in;
    struct exchange *now = &self->now;
    size_t size = MIN(in->length, HTTP_DATA_MAX);
    if (now->reading != READING_TO_END) {
        size = (size_t)MIN(size, now->unread);
        now->unread -= size;
    }
    emit(self, (struct http_message){.type = HTTP_DATA, .data = buffer_bytes(in), .size = size});
    if (now->reading == READING_CHUNK && now->unread == 0)
        now->reading = READING_CHUNK_END;
    if (now->reading == READING_SIZED && now->unread == 0) {
        now->reading = READING_DONE;
        emit(self, (struct http_message){.type = HTTP_END});
    }
    return size;
}

/* There is input. Sets `*size` to how much of it was used. */
static enum http_fault take_step(struct http1 *self, size_t *size)
{
    const struct buffer *in = self->endpoint.setup.in;
    struct exchange *now = &self->now;
    enum http_fault fault = FAULT_NONE;
    *size = 0;
    if (now->reading == READING_HEAD || now->reading == READING_TRAILERS) {
        now->reply_begun = true;
        fault = http1_find_section(in, &self->scanned, size);
        if (*size)
            fault = (now->reading == READING_HEAD ? take_head
                                                  : take_trailers)(self, (char *)buffer_bytes(in));
    } else if (now->reading == READING_CHUNK_LINE) {
        fault = http1_parse_chunk_line(in, size, &now->unread);
        if (*size)
            now->reading = now->unread ? READING_CHUNK : READING_TRAILERS;
    } else if (now->reading == READING_CHUNK_END) {
        if (in->length < 2)
            return FAULT_NONE;
        *size = 2;
        now->reading = READING_CHUNK_LINE;
        fault = memcmp(buffer_bytes(in), "\r\n", 2) == 0 ? FAULT_NONE : FAULT_CHUNK;
    } else if (now->reading != READING_DONE) {
        *size = take_data(self);
    }
    return fault;
}

static void take_end_of_input(struct http1 *self)
{
    struct endpoint *endpoint = &self->endpoint;
    struct exchange *now = &self->now;
    /* The guest must see an idle connection end as it would have, so that it tries again. */
    bool crossed_a_close = now->reading == READING_HEAD && self->is_reused && !now->reply_begun;
    if (!now->is_open || crossed_a_close) {
        endpoint_finish(endpoint, false);
    } else if (now->reading == READING_TO_END && !endpoint->input_failed) {
        now->reading = READING_DONE;
        emit(self, (struct http_message){.type = HTTP_END});
    } else if (now->reading != READING_DONE) {
        give_up(self, FAULT_CUT_SHORT);
    } else if (!endpoint->setup.is_server) {
        now->is_last = !now->is_tunnel;
    } else if (!self->told_close && !now->is_tunnel && endpoint->setup.in->length == 0) {
        self->told_close = true;
        emit(self, (struct http_message){.type = HTTP_CLOSE});
    }
}

static void settle(struct http1 *self)
{
    const struct exchange *now = &self->now;
    bool has_read = now->reading == READING_DONE, has_written = now->writing == WRITING_DONE;
    bool is_answered = self->endpoint.setup.is_server ? has_written : has_read;
    if (now->is_tunnel ? has_read && has_written : is_answered && now->is_last) {
        endpoint_finish(&self->endpoint, false);
    } else if (has_read && has_written) {
        self->now = (struct exchange){0};
        self->is_reused = true;
    }
}

static void advance(struct endpoint *endpoint, bool may_read)
{
    struct http1 *self = CONTAINER_OF(endpoint, struct http1, endpoint);
    struct buffer *in = endpoint->setup.in;
    for (size_t size = 1; may_read && size && in->length && !endpoint->finished; settle(self)) {
        if (!self->now.is_open && !endpoint->setup.is_server) {
            endpoint_finish(endpoint, false); /* a reply to nothing */
            return;
        }
        enum http_fault fault = take_step(self, &size);
        buffer_consume(in, size);
        if (fault)
            give_up(self, fault);
    }
    if (may_read && endpoint->input_ended && !endpoint->finished)
        take_end_of_input(self);
    settle(self);
    if (endpoint->orphaned)
        endpoint_finish(endpoint, self->now.is_open && self->now.writing != WRITING_HEAD);
}

static bool send_head(struct http1 *self, struct http_message head)
{
    struct exchange *now = &self->now;
    if (head.status == 101 && !now->wants_websocket)
        return false;
    if (head.status && head.status < 200) {
        head.has_length = false;
        if (head.status == 101)
            open_tunnel(now);
        if (!now->is_old)
            http1_write_head(self->endpoint.setup.out, &head, false, false);
        return true;
    }
    if (!head.has_body && head.status && !forbids_body(now, head.status)) {
        head.has_length = true;
        head.length = 0;
    }
    head.has_length &= head.status != 204; /* RFC 9110 8.6 */
    now->unwritten = head.length;
    now->writing = !head.has_body || forbids_body(now, head.status) ? WRITING_DONE
                   : head.has_length                                ? WRITING_SIZED
                   : now->is_old                                    ? WRITING_TO_END
                                                                    : WRITING_CHUNKED;
    now->is_last |= head.last;
    http1_write_head(self->endpoint.setup.out, &head, now->writing == WRITING_CHUNKED,
                     now->is_last);
    return true;
}

/* Bytes beyond the length that was announced would be a request that nobody judged. */
static bool send_body(struct http1 *self, const struct http_message *message)
{
    struct exchange *now = &self->now;
    struct buffer *out = self->endpoint.setup.out;
    if (now->writing == WRITING_HEAD || now->writing == WRITING_DONE)
        return false;
    if (now->writing == WRITING_SIZED) {
        if (message->type == HTTP_END ? now->unwritten > 0 : message->size > now->unwritten)
            return false;
        now->unwritten -= message->size;
    }
    if (now->writing != WRITING_CHUNKED)
        buffer_append(out, message->data, message->size);
    else if (message->type == HTTP_DATA)
        http1_write_chunk(out, message->data, message->size);
    else
        http1_write_last_chunk(out, message->fields);
    if (message->type == HTTP_END) {
        self->endpoint.output_ended |= now->writing == WRITING_TO_END;
        now->writing = WRITING_DONE;
    }
    return true;
}

static bool send_message(struct endpoint *endpoint, const struct http_message *message)
{
    struct http1 *self = CONTAINER_OF(endpoint, struct http1, endpoint);
    struct exchange *now = &self->now;
    bool is_head = message->type == HTTP_HEAD, is_valid = true;
    if (endpoint->finished)
        return true;
    if (is_head && endpoint->setup.is_server != (message->status != 0))
        return false;
    if (is_head && !endpoint->setup.is_server) {
        if (now->is_open || endpoint->output_ended)
            return false;
        self->stream = message->stream;
        note_request(self, message);
    }
    if (message->type == HTTP_CLOSE) {
        now->is_last = true;
        endpoint->output_ended |= !endpoint->setup.is_server;
        if (!now->is_open)
            endpoint_finish(endpoint, false);
    } else if (!now->is_open || message->stream != self->stream) {
        return true;
    } else if (is_head) {
        is_valid = now->writing == WRITING_HEAD && send_head(self, *message);
    } else if (message->type == HTTP_DATA || message->type == HTTP_END) {
        is_valid = send_body(self, message);
    } else if (message->type == HTTP_RESET) {
        endpoint_finish(endpoint, true);
    }
    settle(self);
    return is_valid;
}

static void release(struct endpoint *endpoint)
{
    struct http1 *self = CONTAINER_OF(endpoint, struct http1, endpoint);
    buffer_free(&self->options);
    free(self);
}

struct endpoint *http1_new(const struct endpoint_setup *setup)
{
    struct http1 *self = allocate(1, sizeof *self);
    self->endpoint = (struct endpoint){
        .setup = *setup, .send = send_message, .advance = advance, .free = release};
    return &self->endpoint;
}
