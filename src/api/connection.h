/* One client's connection, read and written by calls that block. The syntax is the inspector's
 * (http/http1_syntax.h): a server's library would not let go of a connection for a WebSocket or a
 * stream, and would be a second parser to trust. */
#pragma once

#include <openssl/types.h>

#include "base/json.h"
#include "http/http1_syntax.h"

#define JSON_BODY_MAX (16 * MIB)

struct connection {
    int fd;
    SSL *tls;
    struct buffer in;
    bool is_last; /* it ends after this request */

    /* The request in hand. */
    struct buffer section, options, fields, path;
    struct http1_head head;
    json_t *query;
    uint64_t body_left; /* of the whole, or of this chunk */
    bool is_after_chunk, body_has_ended, awaits_consent, has_replied;
};

/* `tls` may be NULL. Owns `fd`. */
MUST_CHECK bool connection_open(struct connection *connection, int fd, SSL_CTX *tls);
void connection_close(struct connection *connection);
/* False at the end, and for a request that is malformed, which it answers. */
MUST_CHECK bool connection_next_request(struct connection *connection);

/* "" for one that is missing. */
const char *request_header(const struct connection *connection, const char *name);
/* 0 at its end, and -1 if it is malformed or cut short. */
ssize_t request_read_some(struct connection *connection, void *bytes, size_t capacity);
/* The whole body. These answer the request if they fail. */
MUST_CHECK bool request_read_all(struct connection *connection, struct buffer *body);
/* An object; an empty one if there is no body. */
json_t *request_read_json(struct connection *connection);

/* Whatever has come, with no regard for requests. */
ssize_t connection_read(struct connection *connection, void *bytes, size_t capacity);
bool connection_has_unread(const struct connection *connection);
bool connection_write(struct connection *connection, const void *bytes, size_t length);

/* Takes over `body`, which may be NULL. `header` is one more line, or NULL. */
void reply_json(struct connection *connection, uint16_t status, json_t *body,
                const struct field *header);
void reply_error(struct connection *connection, uint16_t status, const char *format, ...)
    PRINTF_LIKE(3);
/* With the status that fits its code. */
void reply_failure(struct connection *connection, const struct error *error);
/* Only the head. A body that has a type and no length is to be chunked. */
bool reply_head(struct connection *connection, struct http_message *head, const char *type,
                const struct field *header);
/* In pieces, of which an empty one is the last. */
bool reply_begin(struct connection *connection, uint16_t status, const char *type);
bool reply_piece(struct connection *connection, const void *bytes, size_t length);
