/* What HTML's forms have left to HTTP: queries, and bodies in parts. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/json.h"

/* Appends it with its %XX decoded, but for %00. */
void form_decode(const char *text, size_t length, bool plus_is_blank, struct buffer *out);
/* An object. The values of a name that comes again are joined by commas. */
json_t *form_parse_query(const char *text);

/* As request_read_some(). */
typedef ssize_t form_source(void *context, void *bytes, size_t capacity);

/* Reads multipart/form-data as it comes, in bounded memory. */
struct multipart {
    form_source *read;
    void *context;
    struct buffer in;
    char delimiter[80];
    bool is_in_part;
    char name[64], file_name[PATH_MAX]; /* of the part; "" if it has none */
};

/* Set `read` and `context` first. False if the type has no boundary. */
MUST_CHECK bool multipart_open(struct multipart *form, const char *content_type);
/* Skips to the next part. 1 if there is one, 0 at the end, -1 if the body is malformed. */
int multipart_next(struct multipart *form);
/* As request_read_some(), of that part. */
ssize_t multipart_read(struct multipart *form, void *bytes, size_t capacity);
void multipart_close(struct multipart *form);
