#include "supervisor/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "supervisor/loopback.h"
#include "supervisor/routes.h"

enum {
    NEXT_ATTEMPT_MS = 250, /* RFC 8305 */
    SYN_RETRIES = 5,       /* a minute: we give up before the guest does, so that it hears of it */
    PROXY_PATIENCE_MS = 60 * 1000,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void reset_on_close(int fd, bool reset)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = reset},
               sizeof(struct linger));
}

static void prepare_stream(int fd)
{
    /* So that a flow cut short by a crash never looks complete to the far side. */
    reset_on_close(fd, true);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES);
    set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

static void stop_trying(struct dial *dial)
{
    list_remove(&dial->waiter.node);
    timer_stop(&dial->timer);
    dial->pending = 0;
    for (size_t i = 0; i < dial->attempt_count; i++)
        watch_close(dial->dialer->loop, &dial->attempts[i].watch);
}

static void answer(struct dial *dial, enum answer outcome, const char *why)
{
    dial_done *done = dial->done;
    stop_trying(dial);
    dial->done = NULL;
    done(dial, outcome, why);
}

static void deny(struct dial *dial, const struct destination *to, struct verdict verdict)
{
    struct error why;
    verdict_explain(verdict, to, NULL, NULL, &why);
    denials_add(&dial->dialer->denials, to, verdict);
    answer(dial, ANSWER_DENIED, why.text);
}

void dial_give_up(struct dial *dial, const char *why)
{
    denials_add_failure(&dial->dialer->denials, &dial->to, why);
    answer(dial, ANSWER_FAILED, why);
}

static void cannot_reach(struct dial *dial, const char *cause)
{
    struct error why;
    if (dial->dialer->proxy)
        error_set(&why, "the upstream proxy %s: %s", dial->dialer->proxy->host, cause);
    dial_give_up(dial, dial->dialer->proxy ? why.text : cause);
}

/* Logged before the first packet leaves. */
static bool log_attempt(struct dial *dial, const struct address *address)
{
    struct dialer *dialer = dial->dialer;
    struct destination to = dial->to;
    if (!dialer->proxy)
        to.address = address;
    if (!dial->number)
        dial->number = ++dialer->connections_made;
    json_t *fields = destination_json(&to);
    rule_describe(dial->rule, fields);
    json_object_set_new(fields, "flow", json_integer((json_int_t)dial->number));
    json_object_set_new(fields, "inspected", json_boolean(dial->purpose != DIAL_DIRECT));
    if (dialer->proxy && address)
        json_object_set_new(fields, "proxy", json_string(address_format(address).text));
    return event_log_write(dialer->log, dial->purpose == DIAL_FOR_COURIER ? "upstream" : "connect",
                           fields);
}

static bool start_attempt(struct dial *dial, struct attempt *attempt)
{
    const struct proxy *proxy = dial->dialer->proxy;
    struct sockaddr_storage peer;
    socklen_t size =
        address_to_socket(&attempt->address, proxy ? proxy->port : dial->to.port, &peer);
    bool is_tcp = dial->to.protocol == IPPROTO_TCP;
    AUTO_CLOSE int fd = socket(
        peer.ss_family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !log_attempt(dial, &attempt->address))
        return false;
    if (is_tcp)
        prepare_stream(fd);
    if (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)
        return false;
    attempt->watch.fd = take_fd(&fd);
    return true;
}

/* UDP, and TCP to a server on this machine, are connected by now, and need no turn of the loop. */
static void await_attempt(struct attempt *attempt)
{
    struct pollfd state = {.fd = attempt->watch.fd, .events = POLLOUT};
    if (poll(&state, 1, 0) == 1)
        attempt->watch.ready(&attempt->watch, state.revents & POLLERR ? EPOLLERR : EPOLLOUT);
    else if (!watch_try(attempt->dial->dialer->loop, &attempt->watch, EPOLLOUT))
        cannot_reach(attempt->dial, strerrordesc_np(errno));
}

static void try_next(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    while (dial->started < dial->attempt_count) {
        struct attempt *attempt = &dial->attempts[dial->started++];
        if (start_attempt(dial, attempt)) {
            dial->pending++;
            if (dial->started < dial->attempt_count)
                timer_start(dial->dialer->loop, timer, NEXT_ATTEMPT_MS);
            await_attempt(attempt);
            return;
        }
        dial->last_errno = errno;
    }
    if (dial->pending == 0)
        cannot_reach(dial, strerrordesc_np(dial->last_errno));
}

static void succeed(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;
    watch_set(dial->dialer->loop, &attempt->watch, 0);
    dial->fd = take_fd(&attempt->watch.fd);
    if (!dial->dialer->proxy) {
        dial->address = attempt->address;
        dial->to.address = &dial->address;
    }
    answer(dial, ANSWER_YES, "");
}

static void proxy_spoke(struct watch *watch, uint32_t events)
{
    (void)events;
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    struct error why;
    enum proxy_progress progress = proxy_listen(&attempt->dial->exchange, watch->fd, &why);
    if (progress != PROXY_WAITING)
        buffer_free(&attempt->dial->exchange.reply);
    if (progress == PROXY_CONNECTED)
        succeed(attempt);
    if (progress == PROXY_FAILED)
        dial_give_up(attempt->dial, why.text);
}

static void proxy_was_silent(struct timer *timer)
{
    cannot_reach(CONTAINER_OF(timer, struct dial, timer), "no answer within a minute");
}

static void ask_proxy(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;
    struct error why;
    int fd = take_fd(&attempt->watch.fd);
    stop_trying(dial);
    attempt->watch = (struct watch){.fd = fd, .ready = proxy_spoke};
    watch_set(dial->dialer->loop, &attempt->watch, EPOLLIN);
    dial->timer.fire = proxy_was_silent;
    timer_start(dial->dialer->loop, &dial->timer, PROXY_PATIENCE_MS);
    if (!proxy_ask(&dial->exchange, dial->dialer->proxy, fd, &dial->to, &why))
        dial_give_up(dial, why.text);
}

static void attempt_ended(struct watch *watch, uint32_t events)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    struct dial *dial = attempt->dial;
    int failure = 0;
    if (events & EPOLLERR)
        getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    watch_set(dial->dialer->loop, watch, 0);
    dial->pending--;
    if (failure == 0) {
        (dial->dialer->proxy ? ask_proxy : succeed)(attempt);
    } else if (failure == ECONNRESET || failure == EPIPE) {
        answer(dial, ANSWER_FAILED, "it hung up at once");
    } else {
        close_fd(&watch->fd);
        dial->last_errno = failure;
        try_next(&dial->timer);
    }
}

/* The proxy is the user's choice and needs no rule of theirs, but it is no way round a ceiling. */
static struct verdict judge_address(const struct dial *dial, struct destination *to)
{
    const struct dialer *dialer = dial->dialer;
    to->address_is_hosts_own = routes_is_own(dialer->routes, to->address);
    if (!dialer->proxy)
        return policy_judge(dialer->policy, to);
    char name[NAME_SIZE];
    to->name = name_canonical(dialer->proxy->host, name) ? dialer->proxy->host : NULL;
    to->port = dialer->proxy->port;
    struct verdict verdict = policy_judge(dialer->policy, to);
    return verdict.ceiling ? verdict : (struct verdict){ALLOWED, dial->rule, NULL};
}

/* Each address is judged once, and what is dialled is the very address that was judged. */
static void resolved(struct waiter *waiter, const struct resolution *resolution)
{
    struct dial *dial = CONTAINER_OF(waiter, struct dial, waiter);
    struct destination to = dial->to;
    struct verdict verdict = {.decision = DENIED_BY_DEFAULT};
    if (resolution->count == 0) {
        cannot_reach(dial, gai_strerror(resolution->failure ? resolution->failure : EAI_NONAME));
        return;
    }
    for (size_t i = 0; i < resolution->count; i++) {
        to.address = &resolution->addresses[i];
        verdict = judge_address(dial, &to);
        if (verdict.decision != ALLOWED)
            continue;
        if (dial->attempt_count == 0)
            dial->rule = verdict.rule;
        dial->attempts[dial->attempt_count++] =
            (struct attempt){dial, *to.address, {.fd = -1, .ready = attempt_ended}};
    }
    if (dial->attempt_count > 0)
        try_next(&dial->timer);
    else
        deny(dial, &to, verdict);
}

void dial_init(struct dial *dial, struct dialer *dialer, const struct destination *to,
               dial_done *done)
{
    *dial = (struct dial){.dialer = dialer,
                          .done = done,
                          .to = *to,
                          .fd = -1,
                          .waiter.resolved = resolved,
                          .timer.fire = try_next};
    if (to->address) {
        dial->address = *to->address;
        dial->to.address = &dial->address;
    }
    list_append(&dialer->dials, &dial->node);
}

/* If not, it has been answered. */
static bool may_begin(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;
    if (dial->to.address)
        dial->to.address_is_hosts_own = routes_is_own(dialer->routes, dial->to.address);
    struct verdict verdict = policy_judge(dialer->policy, &dial->to);
    dial->rule = verdict.rule;
    if (dialer->sealed)
        answer(dial, ANSWER_DENIED, "the sandbox is in quarantine");
    else if (verdict.decision != ALLOWED)
        deny(dial, &dial->to, verdict);
    else if (event_log_full(dialer->log))
        dial_give_up(dial, LOG_IS_FULL);
    else
        return true;
    return false;
}

void dial_connect(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;
    if (!may_begin(dial))
        return;
    if (dialer->proxy && dial->to.protocol != IPPROTO_TCP) {
        dial_give_up(dial, "the upstream proxy carries only TCP");
    } else if (dialer->proxy) {
        hosts_resolve(&dialer->hosts, &dialer->proxy_host, &dial->waiter);
    } else if (dial->to.name) {
        hosts_resolve(&dialer->hosts, hosts_find(&dialer->hosts, dial->to.name), &dial->waiter);
    } else {
        dial->attempts[dial->attempt_count++] =
            (struct attempt){dial, dial->address, {.fd = -1, .ready = attempt_ended}};
        try_next(&dial->timer);
    }
}

void dial_divert(struct dial *dial, bool (*take)(struct dial *dial, int fd))
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    struct error why;
    dial->purpose = DIAL_INSPECTED;
    if (!may_begin(dial))
        return;
    if (!loopback_pair(&ours, &theirs, &why)) {
        dial_give_up(dial, why.text);
        return;
    }
    prepare_stream(ours);
    if (!log_attempt(dial, NULL) || !take(dial, take_fd(&theirs))) {
        dial_give_up(dial, "the inspector has ended, or has too many connections");
        return;
    }
    dial->fd = take_fd(&ours);
    answer(dial, ANSWER_YES, "");
}

void dial_start(struct dial *dial, struct dialer *dialer, const char *name, uint16_t port,
                dial_done *done)
{
    const struct host *host = hosts_find(&dialer->hosts, name);
    dial_init(dial, dialer,
              &(struct destination){host ? host->name : "", NULL, false, IPPROTO_TCP, port}, done);
    dial->purpose = DIAL_FOR_COURIER;
    if (host)
        dial_connect(dial);
    else
        answer(dial, ANSWER_DENIED, "the guest never asked for that name");
}

static void log_end(struct dial *dial, bool aborted, uint64_t sent, uint64_t received)
{
    if (!dial->number)
        return;
    json_t *fields = destination_json(&dial->to);
    json_object_update_new(fields, json_pack("{sI sb sb sI sI}", "flow", (json_int_t)dial->number,
                                             "connected", dial->fd >= 0, "aborted", aborted, "sent",
                                             (json_int_t)(sent & INT64_MAX), "received",
                                             (json_int_t)(received & INT64_MAX)));
    event_log_write(dial->dialer->log,
                    dial->purpose == DIAL_FOR_COURIER ? "upstream-close" : "close", fields);
    dial->number = 0;
}

static struct socket_counts count_payload(const struct dial *dial)
{
    struct socket_counts counts = socket_count(dial->fd);
    counts.sent -= MIN(dial->exchange.sent, counts.sent);
    return counts;
}

void dial_end(struct dial *dial, bool aborted, uint64_t sent, uint64_t received)
{
    struct socket_counts counts = count_payload(dial);
    stop_trying(dial);
    list_remove(&dial->node);
    buffer_free(&dial->exchange.reply);
    if (dial->fd >= 0 && aborted && dial->to.protocol == IPPROTO_TCP) {
        socket_disconnect(dial->fd);
    } else if (dial->fd >= 0) {
        reset_on_close(dial->fd, false);
        shutdown(dial->fd, SHUT_RDWR);
    }
    log_end(dial, aborted, MAX(sent, counts.sent),
            received || !aborted ? received : counts.received);
    if (counts.has_unsent && !aborted)
        unsent_keep(&dial->dialer->unsent, dial->dialer->loop, take_fd(&dial->fd));
    close_fd(&dial->fd);
}

void dialer_cut(struct dialer *dialer, bool (*doomed)(const struct dial *dial, const void *context),
                const void *context)
{
    /* An answer may end any dial, so none is held on to meanwhile. */
    struct list unseen = {0};
    list_insert_after(&dialer->dials, &unseen);
    list_remove(&dialer->dials);
    list_init(&dialer->dials);
    while (!list_empty(&unseen)) {
        struct dial *dial = CONTAINER_OF(unseen.next, struct dial, node);
        list_remove(&dial->node);
        list_append(&dialer->dials, &dial->node);
        if (doomed && !doomed(dial, context)) {
            dial->rule = policy_judge(dialer->policy, &dial->to).rule;
        } else if (dial->done) {
            answer(dial, ANSWER_DENIED, "its permission has ended");
        } else if (dial->fd >= 0) {
            struct socket_counts counts = count_payload(dial);
            socket_disconnect(dial->fd);
            log_end(dial, true, counts.sent, counts.received);
        }
    }
    if (!doomed)
        unsent_close(&dialer->unsent, true);
}

bool dialer_open(struct dialer *dialer, struct loop *loop, const struct policy *policy,
                 const struct proxy *proxy, struct event_log *log, struct error *error)
{
    *dialer = (struct dialer){.loop = loop, .policy = policy, .log = log};
    dialer->proxy = proxy && proxy->host[0] ? proxy : NULL;
    host_init(&dialer->proxy_host, proxy ? proxy->host : "");
    list_init(&dialer->dials);
    denials_open(&dialer->denials, log);
    dialer->routes = routes_open(error);
    return dialer->routes >= 0 && hosts_open(&dialer->hosts, loop, error);
}

void dialer_close(struct dialer *dialer)
{
    if (!dialer->loop)
        return;
    unsent_close(&dialer->unsent, false);
    hosts_close(&dialer->hosts);
    denials_close(&dialer->denials);
    close_fd(&dialer->routes);
}
