#include "remote/tunnel.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <signal.h>
#include <unistd.h>

#include "remote/message.h"
#include "remote/splice.h"

enum {
    HANDSHAKE_SECONDS = 10,
    /* A peer that has vanished is given up after two minutes. */
    KEEP_ALIVE_SECONDS = 15,
    KEEP_ALIVES_MAX = 7,
};

struct secure_end {
    struct loop loop;
    struct transport outer;
};

struct call {
    const json_t *task;
    const struct key *key;
};

static void set_options(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVES_MAX}, sizeof(int));
}

/* Owns `socket`. */
static bool shake_hands(struct secure_end *end, int socket, bool is_task, const struct key *key,
                        const char *peers_pin)
{
    SSL_CTX *context = transport_prepare(is_task ? TLS_server_method() : TLS_client_method());
    signal(SIGPIPE, SIG_IGN);
    set_options(socket);
    key_secure(key, peers_pin, context);
    INVARIANT(loop_open(&end->loop));
    splice_prepare(&end->outer, &end->loop, socket);
    transport_secure(&end->outer, context);
    SSL_CTX_free(context);
    for (SSL *tls = end->outer.tls;; loop_turn(&end->loop, false)) {
        int status = is_task ? SSL_accept(tls) : SSL_connect(tls);
        int state = SSL_get_error(tls, status);
        ERR_clear_error();
        end->outer.may_read = end->outer.may_write = true;
        if (state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE)
            return status == 1;
    }
}

static void carry(struct secure_end *end, int plain)
{
    struct transport inner;
    splice_prepare(&inner, &end->loop, plain);
    splice_transports(&end->loop, &end->outer, &inner);
}

static int connect_to(const json_t *task, struct error *error)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char port[24];
    text_format(port, sizeof port, "%ld", number_at(task, "port"));
    if (getaddrinfo(text_at(task, "address"), port, &hints, &found) != 0) {
        error_set(error, "that is no address");
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen) < 0) {
        error_set(error, "%s", strerrordesc_np(errno));
        close_fd(&fd);
    }
    freeaddrinfo(found);
    return fd;
}

/* Its own first message says whether it got through. */
static int be_users_end(const void *context)
{
    const struct call *call = context;
    struct secure_end end;
    struct error error;
    int socket = connect_to(call->task, &error);
    bool is_secure =
        socket >= 0 && (shake_hands(&end, socket, false, call->key, text_at(call->task, "pin")) ||
                        fail(&error, "what listens there does not have the task's key"));
    if (message_send(STDIN_FILENO, is_secure ? json_object() : message_refusal(&error)) &&
        is_secure)
        carry(&end, STDIN_FILENO);
    return 0;
}

static bool start_users_end(struct tunnel *tunnel, const struct call *call, struct error *error)
{
    AUTO_CLOSE int theirs = -1;
    if (!make_socket_pair(SOCK_STREAM, &tunnel->fd, &theirs))
        return fail_errno(error, "cannot make a socket pair");
    const struct spawn spawn = {.argv = (const char *[]){"a tunnel", NULL},
                                .fds = &theirs,
                                .fd_count = 1,
                                .run = be_users_end,
                                .context = call};
    if (!child_spawn(&spawn, &tunnel->process, error)) {
        close_fd(&tunnel->fd);
        return false;
    }
    close_fd(&theirs);
    AUTO_JSON json_t *news = message_receive(tunnel->fd, HANDSHAKE_SECONDS * UINT64_C(1000), error);
    return news && message_check(news, error);
}

json_t *tunnel_open(struct tunnel *tunnel, const json_t *task, const struct key *key,
                    json_t *request, uint64_t timeout_ms, struct error *error)
{
    AUTO_JSON json_t *owned = request;
    json_t *answer = NULL;
    *tunnel = (struct tunnel){.fd = -1};
    if (start_users_end(tunnel, &(struct call){task, key}, error)) {
        const struct timeval patience = {.tv_sec = (time_t)(timeout_ms / 1000 + 1)};
        setsockopt(tunnel->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
        message_send(tunnel->fd, json_incref(owned));
        answer = message_receive(tunnel->fd, timeout_ms, error);
    }
    if (!answer)
        error_prefix(error, "cannot reach the node %s at %s, port %ld", text_at(task, "node"),
                     text_at(task, "address"), number_at(task, "port"));
    return answer;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (tunnel->process.pid <= 0)
        return;
    close_fd(&tunnel->fd);
    child_kill(&tunnel->process);
}

/* The alarm ends the process, however slowly a stranger speaks. */
void tunnel_serve(int socket, const struct key *key, const char *peers_pin,
                  bool (*admit)(int plain, void *context), void *context)
{
    struct secure_end end;
    AUTO_CLOSE int ours = -1, theirs = -1;
    alarm(HANDSHAKE_SECONDS);
    if (!shake_hands(&end, socket, true, key, peers_pin))
        return;
    alarm(0);
    if (!make_socket_pair(SOCK_STREAM, &ours, &theirs) || !admit(theirs, context))
        return;
    close_fd(&theirs);
    carry(&end, take_fd(&ours));
}
