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
    GATHERED_MAX = 64 * KIB,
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

/* TLS writes each record by itself, and a write costs more than sealing 16 KiB does. */
static int write_record(BIO *bio, const char *bytes, int length)
{
    struct transport *transport = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (transport->gathers_records || transport->records.length) {
        buffer_append(&transport->records, bytes, (size_t)length);
        return length;
    }
    ssize_t count = write(transport->watch.fd, bytes, (size_t)length);
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_write(bio);
    return (int)count;
}

static long answer_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Unlike a socket BIO, these make no call but read and write. */
void transport_secure(struct transport *transport, SSL_CTX *context)
{
    static BIO_METHOD *writing;
    if (!writing)
        INVARIANT((writing = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "transport")) &&
                  BIO_meth_set_write(writing, write_record) &&
                  BIO_meth_set_ctrl(writing, answer_control));
    BIO *reader = BIO_new_fd(transport->watch.fd, BIO_NOCLOSE), *writer = BIO_new(writing);
    transport->tls = SSL_new(context);
    INVARIANT(reader && writer && transport->tls);
    BIO_set_data(writer, transport);
    BIO_set_init(writer, true);
    SSL_set_bio(transport->tls, reader, writer);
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
        /* Room for a whole burst at once, since growing it bit by bit would copy it again. */
        uint8_t *space = buffer_reserve(&transport->in, READ_STEP);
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

static void write_once(struct transport *transport, struct buffer *bytes)
{
    ssize_t count = write(transport->watch.fd, buffer_bytes(bytes), bytes->length);
    transport->may_write = count >= 0 || errno != EAGAIN;
    transport->deaf = count <= 0 && transport->may_write;
    if (transport->deaf)
        end_if_out_of_memory();
    buffer_consume(bytes, (size_t)MAX(count, 0));
}

static void seal_records(struct transport *transport)
{
    struct buffer *out = &transport->out;
    buffer_reserve(&transport->records, GATHERED_MAX);
    transport->gathers_records = true;
    while (transport->may_write && !transport->deaf && out->length &&
           transport->records.length < GATHERED_MAX) {
        ssize_t count =
            outcome_of(transport, SSL_write(transport->tls, buffer_bytes(out), (int)out->length));
        transport->may_write = count != NOT_NOW;
        transport->deaf = count == 0 || count == -1;
        buffer_consume(out, (size_t)MAX(count, 0));
    }
    transport->gathers_records = false;
}

bool transport_write(struct transport *transport)
{
    struct buffer *out = &transport->out, *records = &transport->records;
    size_t before = out->length, records_before = records->length;
    while (transport->may_write && (out->length || records->length) && !transport->deaf &&
           !transport->shut) {
        if (records->length)
            write_once(transport, records);
        else if (transport->tls)
            seal_records(transport);
        else
            write_once(transport, out);
    }
    transport->sent += before - out->length;
    /* A server that stops listening may still have said why, so this is not the end. */
    if (transport->deaf || transport->shut) {
        buffer_consume(out, out->length);
        buffer_consume(records, records->length);
    }
    return out->length != before || records->length != records_before;
}

bool transport_shut(struct transport *transport, bool cleanly)
{
    if (transport->shut || transport->out.length || transport->records.length)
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
    if (transport->records.length == 0)
        buffer_free(&transport->records);
}

void transport_close(struct transport *transport, struct loop *loop)
{
    SSL_free(transport->tls);
    buffer_free(&transport->in);
    buffer_free(&transport->out);
    buffer_free(&transport->records);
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
    /* Buffers come and go with every burst, and should not cost fresh pages each time. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    mallopt(M_TRIM_THRESHOLD, 4 * MIB);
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
