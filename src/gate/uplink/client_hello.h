/* Just enough of TLS to find the name in a ClientHello. */
#pragma once

#include "base/bytes.h"
#include "wire/gate_message.h"

enum {
    RECORD_CHANGE_CIPHER = 20,
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_HEARTBEAT = 24,
    RECORD_HEADER_SIZE = 5,

    MESSAGE_CLIENT_HELLO = 1,
    MESSAGE_SERVER_HELLO = 2,
    MESSAGE_HEADER_SIZE = 4,
};

/* What the first bytes of a stream make it. Six always decide. */
enum opening {
    OPENING_UNDECIDED,
    OPENING_NOT_TLS,
    OPENING_HELLO,
    OPENING_SSL2_HELLO,
    OPENING_OTHER_RECORD, /* which a server may skip, to read a hello behind it */
};

enum opening tls_opening(const uint8_t *bytes, size_t length);

/* A place in a stream of records. A zeroed one is at the start of a record. */
struct tls_records {
    uint8_t header_seen;
    uint8_t type;
    uint16_t left;
};

static inline bool between_records(const struct tls_records *records)
{
    return records->header_seen == 0;
}

/* Reads `in` to the end of the current record, or to its own. Returns what of that is body. */
struct reader records_step(struct tls_records *records, struct reader *in);

/* From a whole ClientHello message. `name` is canonical, or else printable and no host name. */
enum refusal client_hello_name(struct reader message, char name[NAME_SIZE]);
