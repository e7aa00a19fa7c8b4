#include "network/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "network/loopback.h"
#include "network/routes.h"
#include "policy/host_service.h"

enum {
    NEXT_ATTEMPT_MS = 250,  /* RFC 8305 */
    SOLE_ATTEMPT_MS = 2000, /* how long each has, when there is no socket to spare */
    SYN_RETRIES = 5,        /* a minute: we give up before the guest does, so that it hears of it */
    PROXY_TIMEOUT_MS = 60 * 1000,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void prepare_stream(int fd)
{
    /* So that a flow cut short by a crash never looks complete to the far side. */
    socket_reset_on_close(fd, true);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES);
    set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

static bool is_udp(const struct dial *dial)
{
    return dial->to.protocol == IPPROTO_UDP;
}

/* Returns the socket, which keeps its place in the budget. */
static int settle_attempt(struct attempt *attempt)
{
    list_remove(&attempt->spare);
    watch_set(attempt->dial->dialer->loop, &attempt->watch, 0);
    attempt->dial->pending--;
    return take_fd(&attempt->watch.fd);
}

static void drop_attempt(struct attempt *attempt)
{
    if (attempt->watch.fd < 0)
        return;
    close(settle_attempt(attempt));
    budget_give_back(&attempt->dial->dialer->budget, is_udp(attempt->dial));
}

void dial_stop_trying(struct dial *dial)
{
    list_remove(&dial->waiter.node);
    timer_stop(&dial->timer);
    for (size_t i = 0; i < dial->attempt_count; i++)
        drop_attempt(&dial->attempts[i]);
}

static void answer(struct dial *dial, enum answer outcome, const char *why)
{
    dial_done *done = dial->done;
    dial_stop_trying(dial);
    dial->done = NULL;
    done(dial, outcome, why);
}

void dial_refuse(struct dial *dial, const char *why)
{
    answer(dial, ANSWER_DENIED, why);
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
    if (dial->proxy)
        error_set(&why, "the upstream proxy %s: %s", dial->proxy->host, cause);
    dial_give_up(dial, dial->proxy ? why.text : cause);
}

/* Logged before the first packet leaves. */
static bool log_attempt(struct dial *dial, const struct address *address)
{
    struct dialer *dialer = dial->dialer;
    struct destination to = dial->to;
    if (!dial->proxy)
        to.address = address;
    if (!dial->number)
        dial->number = ++dialer->connections_made;
    json_t *fields = destination_json(&to);
    rule_describe(dial->rule, fields);
    json_object_set_new(fields, "flow", json_integer((json_int_t)dial->number));
    json_object_set_new(fields, "inspected", json_boolean(dial->purpose != DIAL_DIRECT));
    if (dial->proxy && address)
        json_object_set_new(fields, "proxy", json_string(address_format(address).text));
    return event_log_write(dialer->log, dial->purpose == DIAL_FOR_COURIER ? "upstream" : "connect",
                           fields);
}

static bool start_attempt(struct dial *dial, struct attempt *attempt)
{
    struct dialer *dialer = dial->dialer;
    struct sockaddr_storage peer;
    uint16_t port = dial->proxy ? dial->proxy->port : dial->to.port;
    socklen_t size = address_to_socket(&attempt->address, port, &peer);
    int fd = attempt->watch.fd = budget_take_socket(&dialer->budget, peer.ss_family, is_udp(dial));
    if (fd < 0) {
        dial->last_errno = errno;
        return false;
    }
    dial->pending++;
    if (!is_udp(dial))
        prepare_stream(fd);
    if (!log_attempt(dial, &attempt->address) ||
        (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)) {
        dial->last_errno = errno;
        drop_attempt(attempt);
        return false;
    }
    /* connect() binds first, and for that instant the socket hears anyone. */
    if (is_udp(dial))
        socket_discard_received(fd);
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

/* An attempt that has been overtaken by a later one of its dial is spare. */
static void mark_spares(struct dial *dial, const struct attempt *newest)
{
    for (struct attempt *each = dial->attempts; each < newest; each++)
        if (each->watch.fd >= 0 && !list_linked(&each->spare))
            list_append(&dial->dialer->spare_attempts, &each->spare);
}

/* Trying several addresses at once must not cost another flow its only socket. */
static bool make_room(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;
    if (!budget_has_room(&dialer->budget, is_udp(dial)))
        unsent_reap(&dialer->unsent);
    struct list *head = &dialer->spare_attempts, *node = head->next;
    while (dial->pending == 0 && node != head && !budget_has_room(&dialer->budget, is_udp(dial))) {
        struct attempt *spare = CONTAINER_OF(node, struct attempt, spare);
        node = node->next;
        if (spare->dial->pending > 1)
            drop_attempt(spare);
    }
    return budget_has_room(&dialer->budget, is_udp(dial));
}

static void try_next(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    struct loop *loop = dial->dialer->loop;
    while (dial->started < dial->attempt_count) {
        bool has_room = make_room(dial);
        if (!has_room && dial->pending == 0) {
            dial_give_up(dial, "the sandbox has as many sockets as it may; --max-flows sets that");
            return;
        }
        if (!has_room && loop->now < dial->last_start + SOLE_ATTEMPT_MS) {
            timer_start(loop, timer, NEXT_ATTEMPT_MS);
            return;
        }
        for (size_t i = 0; !budget_has_room(&dial->dialer->budget, false) && i < dial->started; i++)
            drop_attempt(&dial->attempts[i]);
        struct attempt *attempt = &dial->attempts[dial->started++];
        if (start_attempt(dial, attempt)) {
            dial->last_start = loop->now;
            mark_spares(dial, attempt);
            if (dial->started < dial->attempt_count)
                timer_start(loop, timer, NEXT_ATTEMPT_MS);
            await_attempt(attempt);
            return;
        }
    }
    if (dial->pending == 0)
        cannot_reach(dial, strerrordesc_np(dial->last_errno));
}

static void hold_socket(struct dial *dial, int fd)
{
    dial->socket = (struct host_socket){.fd = fd, .is_udp = is_udp(dial)};
    budget_watch(&dial->dialer->budget, &dial->socket);
}

static void succeed(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;
    hold_socket(dial, settle_attempt(attempt));
    if (!dial->proxy) {
        dial->address = attempt->address;
        dial->to.address = &dial->address;
        dial->to.address_is_hosts_own = attempt->is_hosts_own;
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
    int fd = settle_attempt(attempt);
    dial_stop_trying(dial);
    dial->pending = 1;
    attempt->watch = (struct watch){.fd = fd, .ready = proxy_spoke};
    watch_set(dial->dialer->loop, &attempt->watch, EPOLLIN);
    dial->timer.fire = proxy_was_silent;
    timer_start(dial->dialer->loop, &dial->timer, PROXY_TIMEOUT_MS);
    if (!proxy_ask(&dial->exchange, dial->proxy, fd, &dial->to, &why))
        dial_give_up(dial, why.text);
}

static void attempt_ended(struct watch *watch, uint32_t events)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    struct dial *dial = attempt->dial;
    int failure = 0;
    if (events & EPOLLERR)
        getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure == 0) {
        (dial->proxy ? ask_proxy : succeed)(attempt);
    } else if (failure == ECONNRESET || failure == EPIPE) {
        answer(dial, ANSWER_FAILED, "it hung up at once");
    } else {
        drop_attempt(attempt);
        dial->last_errno = failure;
        try_next(&dial->timer);
    }
}

/* The proxy is the user's choice and needs no rule of theirs, but it is no way round a ceiling. */
static struct verdict judge_address(const struct dial *dial, struct destination *to)
{
    const struct dialer *dialer = dial->dialer;
    to->address_is_hosts_own = routes_is_own(dialer->routes, to->address);
    if (!dial->proxy)
        return policy_judge(dialer->policy, to);
    char name[NAME_SIZE];
    to->name = name_canonical(dial->proxy->host, name) ? dial->proxy->host : NULL;
    to->port = dial->proxy->port;
    struct verdict verdict = policy_judge(dialer->policy, to);
    return verdict.ceiling ? verdict : (struct verdict){ALLOWED, dial->rule, NULL};
}

static void add_attempt(struct dial *dial, const struct destination *to)
{
    dial->attempts[dial->attempt_count++] =
        (struct attempt){.dial = dial,
                         .address = *to->address,
                         .is_hosts_own = to->address_is_hosts_own,
                         .watch = {.fd = -1, .ready = attempt_ended}};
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
        add_attempt(dial, &to);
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
                          .proxy = is_host_service(to->name) ? NULL : dialer->proxy,
                          .socket.fd = -1,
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
    if (dial->proxy && dial->to.protocol != IPPROTO_TCP) {
        dial_give_up(dial, "the upstream proxy carries only TCP");
    } else if (dial->proxy) {
        hosts_resolve(&dialer->hosts, &dialer->proxy_host, &dial->waiter);
    } else if (dial->to.name) {
        hosts_resolve(&dialer->hosts, hosts_find(&dialer->hosts, dial->to.name), &dial->waiter);
    } else {
        add_attempt(dial, &dial->to);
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
    hold_socket(dial, take_fd(&ours));
    answer(dial, ANSWER_YES, "");
}

void dial_start(struct dial *dial, struct dialer *dialer, const char *name, uint16_t port,
                struct dial *guests, dial_done *done)
{
    const struct host *host = hosts_find(&dialer->hosts, name);
    dial_init(dial, dialer,
              &(struct destination){host ? host->name : "", NULL, false, IPPROTO_TCP, port}, done);
    dial->purpose = DIAL_FOR_COURIER;
    dial->other_half = guests;
    if (guests)
        guests->other_half = dial;
    if (host)
        dial_connect(dial);
    else
        answer(dial, ANSWER_DENIED, "the guest never asked for that name");
}

bool dialer_open(struct dialer *dialer, struct loop *loop, const struct policy *policy,
                 const struct proxy *proxy, uint32_t max_flows, struct event_log *log,
                 struct error *error)
{
    *dialer = (struct dialer){.loop = loop, .policy = policy, .log = log};
    dialer->proxy = proxy && proxy->host[0] ? proxy : NULL;
    host_init(&dialer->proxy_host, proxy ? proxy->host : "");
    list_init(&dialer->dials);
    list_init(&dialer->spare_attempts);
    budget_open(&dialer->budget, loop, log, max_flows);
    unsent_open(&dialer->unsent, &dialer->budget);
    denials_open(&dialer->denials, log);
    dialer->routes = routes_open(error);
    return dialer->routes >= 0 && hosts_open(&dialer->hosts, loop, error);
}

void dialer_close(struct dialer *dialer)
{
    if (!dialer->loop)
        return;
    unsent_cut(&dialer->unsent, NULL, NULL);
    budget_close(&dialer->budget);
    hosts_close(&dialer->hosts);
    denials_close(&dialer->denials);
    close_fd(&dialer->routes);
}
