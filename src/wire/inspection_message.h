/* What the supervisor says to the inspector and the courier, and they to it. One message a packet.
 * Neither of them can ask for anything: they are handed sockets, and tell what became of them. */
#pragma once

#include "base/buffer.h"
#include "wire/gate_message.h"

enum {
    INSPECTION_CONTROL_FD = 3,
    INSPECTED_CONNECTIONS_MAX = 512,
    AUTHORITY_NAMES_MAX = 1000,
    SECRETS_MAX = 64, /* a variable counts once for each of its hosts */
    SECRET_HEADERS_MAX = 8,
    SECRET_VALUE_MIN = 4,
    SECRET_VALUE_MAX = 8 * KIB,
    SECRET_NAME_SIZE = 128, /* of a variable, a header or a placeholder */
    METHOD_SIZE = 32,
    REPORTED_PATH_SIZE = KIB,
    INSPECTION_MESSAGE_MAX = SECRET_VALUE_MAX + 2 * KIB,
};

#define INSPECTION_FILE_MAX (256 * MIB)

enum inspection_message_type {
    /* To the inspector. */
    INSPECTION_AUTHORITY, /* with a file: the key and the certificate of a saved guest's */
    INSPECTION_NAMES, /* with a file of them, one a line: all that its authority may vouch for */
    INSPECTION_GUEST, /* with the guest's socket of connection `id` */
    /* To the courier. */
    INSPECTION_TRUST,    /* with a file of certificates; if it has none, any `text` is the error */
    INSPECTION_POLICY,   /* with a file; `secrets_usable` */
    INSPECTION_SECRET,   /* `id` is for `name`, `port` and `headers`; `text` is its variable */
    INSPECTION_VALUE,    /* of secret `id`, until `expires`; empty if there is none now */
    INSPECTION_UPSTREAM, /* with the server's socket of connection `id`, and its `address` */
    INSPECTION_UNREACHABLE, /* in its place; `text` says why, and `denied` if the policy did */
    /* To both. */
    INSPECTION_LINK, /* with a socket to the other one: connection `id` is for `name` and `port` */
    /* From the inspector. */
    INSPECTION_CERTIFICATE, /* `text` is the next part of it */
    INSPECTION_KEY,         /* `text` is the authority's, to be saved with the guest's memory */
    /* From both. The courier is sent it first, and so answers once it has taken all before it. */
    INSPECTION_READY,
    /* From the courier, about connection `id`. */
    INSPECTION_USED,    /* `secret`, for `method` and `path` */
    INSPECTION_REFUSED, /* `method` and `path`, for `refusal`; `text` has any detail */
    INSPECTION_FAILED,  /* the server did; `text` says how */
    INSPECTION_CLOSED,
    INSPECTION_MISPLACED, /* the placeholder of `secret` went out as it is, in the header `text` */
    INSPECTION_MESSAGE_TYPES
};

enum request_refusal {
    REQUEST_AGAINST_POLICY,
    REQUEST_FOR_OTHER_HOST,
    REQUEST_MALFORMED,
    REQUEST_WITHOUT_SECRET,
    REQUEST_WITH_AMBIGUOUS_OVERRIDE,
    REQUEST_REFUSALS
};

struct inspection_message {
    uint8_t type;
    uint16_t id;
    char name[NAME_SIZE];
    uint16_t port;
    uint8_t address[16];
    bool has_address, address_is_hosts_own;             /* behind a proxy there is none */
    char headers[SECRET_HEADERS_MAX][SECRET_NAME_SIZE]; /* the unused ones are empty */
    char placeholder[SECRET_NAME_SIZE];                 /* empty if its one header is always set */
    bool is_for_setup, is_unmasked;
    char method[METHOD_SIZE], path[REPORTED_PATH_SIZE];
    char text[SECRET_VALUE_MAX + 1];
    uint8_t secret, refusal;
    uint64_t expires; /* Unix time in milliseconds; 0 for never */
    uint64_t sent, received;
    bool secrets_usable, denied, aborted;
};

size_t inspection_message_encode(const struct inspection_message *message,
                                 uint8_t out[INSPECTION_MESSAGE_MAX]);
MUST_CHECK bool inspection_message_decode(const uint8_t *bytes, size_t length,
                                          struct inspection_message *out);
/* With `fd` NULL, a message that brings a descriptor is malformed. */
enum arrival inspection_message_receive(int socket, struct inspection_message *out, int *fd);

/* The jailed side. Each ends the process once the supervisor has gone. */
void inspection_tell(const struct inspection_message *message);
/* False if nothing is waiting. */
bool inspection_hear(struct inspection_message *out, int *fd);
