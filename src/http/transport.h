/* A non-blocking socket, with or without TLS, between two buffers. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/loop.h"

struct transport {
    struct watch watch; /* edge-triggered */
    SSL *tls;
    struct buffer in, out;
    struct buffer records; /* what TLS has taken from `out`, until it is written */
    bool gathers_records;
    bool may_read, may_write;
    bool ended, failed;  /* the input; it fails when it ends in an error */
    bool hung_up, reset; /* known at once, whatever is still unread */
    bool deaf;           /* what is written is lost */
    bool shut;           /* by us */
    uint64_t sent, received;
};

/* Owns `fd`. `ready` must pass its events to transport_note(). */
void transport_open(struct transport *transport, struct loop *loop, int fd,
                    void (*ready)(struct watch *, uint32_t));
void transport_note(struct transport *transport, uint32_t events);
void transport_secure(struct transport *transport, SSL_CTX *context);
/* These return whether they got anywhere. Reading stops once the longest message would fit. */
bool transport_read(struct transport *transport);
bool transport_write(struct transport *transport);
/* Ends the output once it is all written. Unless `cleanly`, a TLS peer can tell it was cut. */
bool transport_shut(struct transport *transport, bool cleanly);
/* Gives back the memory of empty buffers. */
void transport_rest(struct transport *transport);
void transport_close(struct transport *transport, struct loop *loop);

/* What both programs want of TLS and of the C library. Call it before entering the jail. */
SSL_CTX *transport_prepare(const SSL_METHOD *method);
