#include "supervisor/dialer.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "supervisor/routes.h"

enum {
    NEXT_ATTEMPT_MS = 250, /* RFC 8305 */
    SYN_RETRIES = 5,       /* a minute: we give up before the guest does, so that it hears of it */
};

struct attempt {
    struct connection *connection;
    struct address address;
    struct watch watch;
};

struct connection {
    struct dialer *dialer;
    uint32_t id;
    uint64_t number; /* in the log; 0 until it is there */
    struct destination to;
    struct address address;
    struct waiter waiter;
    struct attempt attempts[HOST_ADDRESSES_MAX];
    size_t attempt_count, started, pending;
    struct timer next_attempt;
    int last_errno;
    int fd; /* our own copy, with which we can end the flow whatever the gate does */
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static void reset_on_close(int fd, bool reset)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset},
               sizeof(struct linger));
}

static void stop_trying(struct connection *connection)
{
    list_remove(&connection->waiter.node);
    timer_stop(&connection->next_attempt);
    connection->pending = 0;
    for (size_t i = 0; i < connection->attempt_count; i++)
        watch_close(connection->dialer->loop, &connection->attempts[i].watch);
}

static void answer(struct connection *connection, enum answer outcome)
{
    struct gate_message message = {
        .type = GATE_DIAL_ANSWER, .id = connection->id, .answer = (uint8_t)outcome};
    stop_trying(connection);
    if (connection->to.name && connection->to.protocol == IPPROTO_TCP)
        text_format(message.name, sizeof message.name, "%s", connection->to.name);
    if (outcome == ANSWER_YES && connection->to.protocol == IPPROTO_TCP)
        message.has_peek_offset = set_option(connection->fd, SOL_SOCKET, SO_PEEK_OFF, 0);
    connection->dialer->answer(connection->dialer, &message, connection->fd);
}

static void deny(struct connection *connection, const struct destination *to,
                 struct verdict verdict)
{
    denials_add(&connection->dialer->denials, to, verdict);
    answer(connection, ANSWER_DENIED);
}

static void give_up(struct connection *connection, const char *why)
{
    denials_add_failure(&connection->dialer->denials, &connection->to, why);
    answer(connection, ANSWER_FAILED);
}

/* Logged before the first packet leaves. */
static bool log_attempt(struct connection *connection, const struct attempt *attempt)
{
    struct dialer *dialer = connection->dialer;
    struct destination to = connection->to;
    to.address = &attempt->address;
    if (!connection->number)
        connection->number = ++dialer->connections_made;
    json_t *fields = destination_json(&to);
    json_object_set_new(fields, "flow", json_integer((json_int_t)connection->number));
    return event_log_write(dialer->log, "connect", fields);
}

static bool start_attempt(struct connection *connection, struct attempt *attempt)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(&attempt->address, connection->to.port, &peer);
    bool is_tcp = connection->to.protocol == IPPROTO_TCP;
    AUTO_CLOSE int fd = socket(
        peer.ss_family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !log_attempt(connection, attempt))
        return false;
    if (is_tcp) {
        /* So that a flow cut short by a crash never looks complete to the far side. */
        reset_on_close(fd, true);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES);
        set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
    }
    if (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)
        return false;
    attempt->watch.fd = take_fd(&fd);
    return watch_try(connection->dialer->loop, &attempt->watch, EPOLLOUT);
}

static void try_next(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, next_attempt);
    while (connection->started < connection->attempt_count) {
        if (start_attempt(connection, &connection->attempts[connection->started++])) {
            connection->pending++;
            if (connection->started < connection->attempt_count)
                timer_start(connection->dialer->loop, timer, NEXT_ATTEMPT_MS);
            return;
        }
        connection->last_errno = errno;
    }
    if (connection->pending == 0)
        give_up(connection, strerrordesc_np(connection->last_errno));
}

static void attempt_ended(struct watch *watch, uint32_t events)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    struct connection *connection = attempt->connection;
    int failure = 0;
    if (events & EPOLLERR)
        getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    watch_set(connection->dialer->loop, watch, 0);
    connection->pending--;
    if (failure == 0) {
        connection->fd = take_fd(&watch->fd);
        answer(connection, ANSWER_YES);
    } else if (failure == ECONNRESET || failure == EPIPE) {
        answer(connection, ANSWER_FAILED); /* it was reached, and has hung up already */
    } else {
        close_fd(&watch->fd);
        connection->last_errno = failure;
        try_next(&connection->next_attempt);
    }
}

/* Each address is judged once, and what is dialled is the very address that was judged. */
static void resolved(struct waiter *waiter, const struct resolution *resolution)
{
    struct connection *connection = CONTAINER_OF(waiter, struct connection, waiter);
    struct destination to = connection->to;
    struct verdict verdict = {DENIED_BY_DEFAULT, NULL};
    if (resolution->count == 0) {
        give_up(connection, gai_strerror(resolution->failure ? resolution->failure : EAI_NONAME));
        return;
    }
    for (size_t i = 0; i < resolution->count; i++) {
        to.address = &resolution->addresses[i];
        to.address_is_hosts_own = routes_is_own(connection->dialer->routes, to.address);
        verdict = policy_judge(connection->dialer->policy, &to);
        if (verdict.decision == ALLOWED)
            connection->attempts[connection->attempt_count++] =
                (struct attempt){connection, *to.address, {.fd = -1, .ready = attempt_ended}};
    }
    if (connection->attempt_count > 0)
        try_next(&connection->next_attempt);
    else
        deny(connection, &to, verdict);
}

bool dialer_dial(struct dialer *dialer, const struct gate_message *dial)
{
    if (dialer->connections[flow_slot(dial->id)])
        return false;
    struct host *host = dial->is_ip6 ? NULL : hosts_by_address(&dialer->hosts, dial->address);
    struct connection *connection = allocate(1, sizeof *connection);
    *connection = (struct connection){.dialer = dialer,
                                      .id = dial->id,
                                      .to = {.name = host ? host->name : NULL,
                                             .address = host ? NULL : &connection->address,
                                             .protocol = dial->protocol,
                                             .port = dial->port},
                                      .address = address_from_ip4(dial->address),
                                      .waiter.resolved = resolved,
                                      .next_attempt.fire = try_next,
                                      .fd = -1};
    if (dial->is_ip6)
        memcpy(connection->address.bytes, dial->address6, sizeof dial->address6);
    dialer->connections[flow_slot(dial->id)] = connection;
    dialer->flows_open++;
    struct verdict by_name =
        host ? policy_judge(dialer->policy, &connection->to) : (struct verdict){ALLOWED, NULL};
    if (event_log_full(dialer->log))
        give_up(connection, "the event log has reached its quota");
    else if (!host && !dial->is_ip6 && is_synthetic(dial->address))
        give_up(connection, "the sandbox's DNS never gave out this address");
    else if (!host)
        resolved(&connection->waiter, &(struct resolution){0, 1, {connection->address}});
    else if (by_name.decision != ALLOWED)
        deny(connection, &connection->to, by_name);
    else
        hosts_resolve(&dialer->hosts, host, &connection->waiter);
    return true;
}

/* Unlike close(), this resets the connection while a copy of the socket is still open. */
static void disconnect(int fd)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)connect(fd, &nowhere, sizeof nowhere);
}

static void release(struct connection *connection, const struct gate_message *close)
{
    struct dialer *dialer = connection->dialer;
    stop_trying(connection);
    if (connection->number)
        event_log_write(dialer->log, "close",
                        json_pack("{sI sb sb sI sI}", "flow", (json_int_t)connection->number,
                                  "connected", connection->fd >= 0, "aborted", close->aborted,
                                  "sent", (json_int_t)(close->sent & INT64_MAX), "received",
                                  (json_int_t)(close->received & INT64_MAX)));
    if (connection->fd >= 0 && close->aborted && connection->to.protocol == IPPROTO_TCP) {
        disconnect(connection->fd);
    } else if (connection->fd >= 0) {
        reset_on_close(connection->fd, false);
        shutdown(connection->fd, SHUT_RDWR);
    }
    close_fd(&connection->fd);
    dialer->connections[flow_slot(connection->id)] = NULL;
    dialer->flows_open--;
    free(connection);
}

bool dialer_hang_up(struct dialer *dialer, const struct gate_message *close)
{
    struct connection *connection = dialer->connections[flow_slot(close->id)];
    if (!connection || connection->id != close->id)
        return false;
    release(connection, close);
    return true;
}

int dialer_socket(const struct dialer *dialer, uint32_t id)
{
    const struct connection *connection = dialer->connections[flow_slot(id)];
    return connection && connection->id == id ? connection->fd : -1;
}

bool dialer_look_up(struct dialer *dialer, const struct gate_message *lookup)
{
    struct gate_message reply = {
        .type = GATE_LOOKUP_ANSWER, .id = lookup->id, .answer = ANSWER_DENIED};
    char name[NAME_SIZE];
    if (!name_canonical(lookup->name, name))
        return false;
    const struct destination to = {.name = name};
    struct verdict verdict = policy_judge_name(dialer->policy, name);
    if (verdict.decision != ALLOWED) {
        denials_add(&dialer->denials, &to, verdict);
    } else {
        struct host *host = hosts_find(&dialer->hosts, name);
        if (!host && (host = hosts_add(&dialer->hosts, name)))
            event_log_write(dialer->log, "lookup", destination_json(&to));
        if (!host)
            denials_add_failure(&dialer->denials, &to, "the sandbox has used too many names");
        reply.answer = host ? ANSWER_YES : ANSWER_FAILED;
        reply.address = host ? host->synthetic : 0;
    }
    dialer->answer(dialer, &reply, -1);
    return true;
}

void dialer_abort_all(struct dialer *dialer)
{
    for (size_t i = 0; i < FLOWS_MAX; i++)
        if (dialer->connections[i])
            release(dialer->connections[i], &(struct gate_message){.aborted = true});
}

void dialer_change_policy(struct dialer *dialer, const struct policy *policy)
{
    dialer->policy = policy;
    for (size_t i = 0; i < FLOWS_MAX; i++) {
        struct connection *connection = dialer->connections[i];
        if (connection && connection->fd >= 0)
            disconnect(connection->fd);
        else if (connection && (connection->pending > 0 || list_linked(&connection->waiter.node)))
            answer(connection, ANSWER_DENIED);
    }
}

bool dialer_open(struct dialer *dialer, struct loop *loop, const struct policy *policy,
                 struct event_log *log, struct error *error)
{
    dialer->loop = loop;
    dialer->policy = policy;
    dialer->log = log;
    denials_open(&dialer->denials, log);
    dialer->routes = routes_open(error);
    return dialer->routes >= 0 && hosts_open(&dialer->hosts, loop, error);
}

void dialer_close(struct dialer *dialer)
{
    if (!dialer->loop)
        return;
    dialer_abort_all(dialer);
    hosts_close(&dialer->hosts);
    denials_close(&dialer->denials);
    close_fd(&dialer->routes);
}
