#include "http/transport.h"

#include <errno.h>
#include <malloc.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "wire/http_message.h"

enum {
    READ_STEP = 64 * KIB,
    INPUT_ENOUGH = MAX(HTTP_HEAD_MAX, HTTP_DATA_MAX) + KIB,
    NOT_NOW = -2,
};

void transport_open(struct transport *transport, struct loop *loop, int fd,
                    void (*ready)(struct watch *, uint32_t))
{
    *transport = (struct transport){.watch = {.fd = fd, .ready = ready}};
    watch_set(loop, &transport->watch, EPOLLIN | EPOLLOUT | EPOLLET);
}

/* TLS may have to read in order to write, and the other way round. */
void transport_note(struct transport *transport, uint32_t events)
{
    transport->may_read = transport->may_write = true;
    transport->hung_up |= (events & EPOLLHUP) != 0;
    transport->reset |= (events & EPOLLERR) != 0;
}

/* Unlike a socket BIO, this one makes no call but read and write. */
void transport_secure(struct transport *transport, SSL_CTX *context)
{
    BIO *bio = BIO_new_fd(transport->watch.fd, BIO_NOCLOSE);
    transport->tls = SSL_new(context);
    INVARIANT(bio && transport->tls);
    SSL_set_bio(transport->tls, bio, bio);
}

static ssize_t outcome_of(const struct transport *transport, ssize_t count)
{
    if (count > 0)
        return count;
    if (!transport->tls)
        return count < 0 && errno == EAGAIN ? NOT_NOW : count;
    int reason = SSL_get_error(transport->tls, (int)count);
    ERR_clear_error();
    if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE)
        return NOT_NOW;
    return reason == SSL_ERROR_ZERO_RETURN ? 0 : -1;
}

bool transport_read(struct transport *transport)
{
    bool moved = false;
    while (transport->may_read && !transport->ended && transport->in.length < INPUT_ENOUGH) {
        size_t step = transport->tls ? SSL3_RT_MAX_PLAIN_LENGTH : READ_STEP;
        uint8_t *space = buffer_reserve(&transport->in, step);
        ssize_t count =
            outcome_of(transport, transport->tls ? SSL_read(transport->tls, space, (int)step)
                                                 : read(transport->watch.fd, space, step));
        transport->may_read = count != NOT_NOW;
        transport->ended = count == 0 || count == -1;
        transport->failed = count == -1;
        transport->in.length += (size_t)MAX(count, 0);
        transport->received += (size_t)MAX(count, 0);
        moved |= count != NOT_NOW;
    }
    return moved;
}

bool transport_write(struct transport *transport)
{
    struct buffer *out = &transport->out;
    size_t before = out->length;
    while (transport->may_write && out->length && !transport->deaf && !transport->shut) {
        errno = 0;
        ssize_t count = outcome_of(
            transport, transport->tls
                           ? SSL_write(transport->tls, buffer_bytes(out), (int)out->length)
                           : write(transport->watch.fd, buffer_bytes(out), out->length));
        transport->may_write = count != NOT_NOW;
        transport->deaf = count == 0 || count == -1;
        if (transport->deaf)
            end_if_out_of_memory();
        buffer_consume(out, (size_t)MAX(count, 0));
        transport->sent += (size_t)MAX(count, 0);
    }
    /* A server that stops listening may still have said why, so this is not the end. */
    if (transport->deaf || transport->shut)
        buffer_consume(out, out->length);
    return out->length != before;
}

bool transport_shut(struct transport *transport, bool cleanly)
{
    if (transport->shut || transport->out.length)
        return false;
    if (transport->tls && cleanly && !transport->deaf && !transport->failed) {
        int status = SSL_shutdown(transport->tls);
        if (status < 0 && outcome_of(transport, status) == NOT_NOW)
            return false;
    }
    shutdown(transport->watch.fd, SHUT_WR);
    transport->shut = true;
    return true;
}

void transport_rest(struct transport *transport)
{
    if (transport->in.length == 0)
        buffer_free(&transport->in);
    if (transport->out.length == 0)
        buffer_free(&transport->out);
}

void transport_close(struct transport *transport, struct loop *loop)
{
    SSL_free(transport->tls);
    buffer_free(&transport->in);
    buffer_free(&transport->out);
    if (transport->watch.ready)
        watch_close(loop, &transport->watch);
    *transport = (struct transport){.sent = transport->sent, .received = transport->received};
}

static void *resize_for_openssl(void *old, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return reallocate(old, size, 1);
}

static void *allocate_for_openssl(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    return reallocate(NULL, size, 1);
}

/* After some failed allocations OpenSSL crashes, and after others it never works again. */
__attribute__((constructor)) static void end_when_memory_runs_out(void)
{
    CRYPTO_set_mem_functions(allocate_for_openssl, resize_for_openssl, NULL);
}

SSL_CTX *transport_prepare(const SSL_METHOD *method)
{
    /* Buffers come and go with every burst, and should not cost a mapping each time. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    tzset(); /* or the first gmtime() opens a file */
    SSL_CTX *context = SSL_CTX_new(method);
    INVARIANT(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
    /* HTTP's own framing shows whether a message is whole; many peers never say goodbye in TLS. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION |
                                     SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, true);
    SSL_CTX_set_default_read_buffer_len(context, READ_STEP);
    return context;
}
