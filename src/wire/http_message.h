/* HTTP as the inspector and the courier pass it to each other: typed, bounded, and without any
 * framing of the peer's making. Each side writes its own framing from these. */
#pragma once

#include "base/buffer.h"

enum {
    HTTP_HEAD_MAX = 64 * KIB, /* a target and all fields together */
    HTTP_FIELDS_MAX = 256,
    HTTP_DATA_MAX = 64 * KIB,
    HTTP_STREAMS_MAX = 100,
    CLOSE_WHEN_IDLE = 1,
};

enum http_message_type {
    HTTP_OPEN,   /* first from the inspector: `secure`, and the `versions` that the guest offers */
    HTTP_OPENED, /* first from the courier: the one of those `versions` that both will speak */
    HTTP_HEAD,   /* a request, or with `status` a reply; informational ones may come first */
    HTTP_DATA,
    HTTP_END,    /* of a body, with any trailers in `fields` */
    HTTP_CREDIT, /* `number` bytes of the stream have been passed on */
    HTTP_RESET,  /* with HTTP/2's error code in `number` */
    HTTP_CLOSE,  /* the peer begins nothing more; or with CLOSE_WHEN_IDLE, there is no peer */
    HTTP_FAULT,  /* the peer sent something unusable; `number` is an enum http_fault */
    HTTP_MESSAGE_TYPES
};

enum http_version {
    HTTP_1 = 1 << 0,
    HTTP_2 = 1 << 1,
};

enum http_fault {
    FAULT_NONE,
    FAULT_START_LINE,
    FAULT_VERSION,
    FAULT_FIELD,
    FAULT_TOO_LARGE,
    FAULT_FRAMING,
    FAULT_CHUNK,
    FAULT_HOST,
    FAULT_TUNNEL,
    FAULT_CUT_SHORT,
    FAULT_SERVER_NAME,
    FAULT_DISTRUST,
    FAULT_LONG_TARGET,
    FAULT_METHOD,
    FAULT_CODING,
    HTTP_FAULTS
};

/* Name, NUL, value, NUL, and so on. */
struct fields {
    const char *bytes;
    size_t length;
};

struct field {
    const char *name, *value;
};

/* It points into memory of whoever passes it, and lasts for that call. */
struct http_message {
    uint8_t type;
    uint32_t stream;
    uint32_t number;
    bool secure;
    uint8_t versions;

    uint16_t status;
    const char *method, *target, *authority; /* a request's; an HTTP/1.0 authority may be empty */
    bool has_body;                           /* DATA and END follow */
    bool has_length;                         /* which a reply to HEAD can have without a body */
    uint64_t length;
    bool websocket; /* asked for, or with status 101 granted; DATA and END then go both ways */
    bool last;      /* the connection ends after this exchange */
    struct fields fields;

    const uint8_t *data;
    size_t size;
};

void http_message_encode(const struct http_message *message, struct buffer *out);
/* The size of the message at the start of `bytes`; 0 until it is all there, -1 if it is invalid. */
MUST_CHECK long http_message_decode(const uint8_t *bytes, size_t length, struct http_message *out);
/* What is wrong with the text of a HEAD or an END, if anything. Decoding checks this too. */
enum http_fault http_message_check(const struct http_message *message);
/* Says what is wrong with "it", a request or a reply. */
const char *http_fault_text(enum http_fault fault);
/* For a request that has it. */
uint16_t http_fault_status(enum http_fault fault);

bool http_is_token(const char *text);
bool http_is_value(const char *text);
/* `known` is lower-case letters and hyphens. CGI and its heirs read any other mark as one too. */
bool http_names_alike(const char *name, const char *known);
/* Those that frame a message or steer a connection, and so never travel as fields. */
bool http_field_is_reserved(const char *name);

/* Takes the first one off `rest`. */
bool fields_next(struct fields *rest, struct field *out);
/* The first value, or NULL. Names compare without case. */
const char *fields_find(struct fields fields, const char *name);
void fields_add(struct buffer *fields, const char *name, const char *value);

static inline struct fields fields_of(const struct buffer *buffer)
{
    return (struct fields){(const char *)buffer_bytes(buffer), buffer->length};
}
