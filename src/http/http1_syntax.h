/* HTTP/1.1's text (RFC 9112). Whatever two parsers might read differently is refused. */
#pragma once

#include "wire/http_message.h"

struct http1_head {
    struct http_message message;
    bool is_old; /* HTTP/1.0 */
    bool is_chunked;
};

/* Finds the empty line that ends a head or trailers. `*scanned` begins at 0, and saves looking at
 * a byte twice. `*size` includes that line, and is 0 if it has not come yet. */
enum http_fault http1_find_section(const struct buffer *in, size_t *scanned, size_t *size);

/* These take such a section and cut it up in place. `out` points into it and into `fields`.
 * The head sets `options` to what its Connection fields list, which holds for its trailers too. */
enum http_fault http1_parse_head(char *section, bool is_request, struct buffer *options,
                                 struct buffer *fields, struct http1_head *out);
enum http_fault http1_parse_trailers(char *section, struct buffer *options, struct buffer *fields,
                                     struct http_message *out);
/* The line before a chunk. `*size` is that line's, or 0 if it is not all there. */
enum http_fault http1_parse_chunk_line(const struct buffer *in, size_t *size, uint64_t *chunk);

void http1_write_head(struct buffer *out, const struct http_message *head, bool is_chunked,
                      bool is_last);
void http1_write_chunk(struct buffer *out, const uint8_t *bytes, size_t length);
void http1_write_last_chunk(struct buffer *out, struct fields trailers);
