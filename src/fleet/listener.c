#include "fleet/listener.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/signals.h"
#include "operations/operations.h"
#include "remote/message.h"
#include "remote/tunnel.h"
#include "store/quarantine.h"

enum {
    CLAIM_TIMEOUT_MS = 15 * 1000,
    REQUEST_TIMEOUT_MS = 60 * 1000,
    LOOK_INTERVAL_MS = 2000,
    CONNECTIONS_MAX = 256,
    /* Together less than the job's kill_timeout. */
    STOP_GRACE_MS = 1000,
    FAREWELL_MS = 5000,
};

enum claim {
    UNCLAIMED,
    CLAIMED,
    REFUSED,
};

struct listener {
    struct node_task task;
    struct key key;
    const char *users_pin;
    int socket, signals, lifeline;
    int fds[VERB_FD_COUNT];
    size_t connections;
    struct child verb; /* in a connection's process */
};

static const struct {
    const char *name;
    verb *obey;
} verbs[] = {
    {"run", verb_run},     {"job", verb_job},   {"logs", verb_logs},
    {"start", verb_start}, {"stop", verb_stop}, {"remove", verb_remove},
    {"serve", verb_serve}, {"http", verb_http}, {"holdings", verb_holdings},
};

static enum claim read_claim(int fd)
{
    uint8_t claim = UNCLAIMED;
    return pread(fd, &claim, 1, 0) == 1 ? claim : UNCLAIMED;
}

/* No child inherits this kind of lock, and it ends with its process. */
bool listener_claim(struct error *error)
{
    if (fcntl(CLAIM_FD, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0 ||
        read_claim(CLAIM_FD) != UNCLAIMED)
        return fail_as(ERROR_EXISTS, error, "this task has had its sandbox");
    uint8_t claim = quarantine_check(NULL, error) ? CLAIMED : REFUSED;
    return (pwrite(CLAIM_FD, &claim, 1, 0) == 1 || fail_errno(error, "cannot claim the task")) &&
           claim == CLAIMED;
}

static int obey(const void *task)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    AUTO_JSON json_t *request = message_receive(USER_FD, REQUEST_TIMEOUT_MS, &error);
    if (request)
        error_set(&error, "this node does not know that verb; update Bulkhead there");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_equal(verbs[i].name, text_at(request, "verb")) &&
            verbs[i].obey(task, request, &error))
            return 0;
    message_send(USER_FD, message_refusal(&error));
    return 1;
}

static bool admit(int plain, void *context)
{
    struct listener *listener = context;
    struct error error;
    int fds[VERB_FD_COUNT];
    for (int fd = 0; fd < VERB_FD_COUNT; fd++)
        fds[fd] = fd == USER_FD ? plain : fd;
    const struct spawn spawn = {.argv = (const char *[]){"a verb", NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .run = obey,
                                .context = &listener->task};
    return child_spawn(&spawn, &listener->verb, &error);
}

static int serve_connection(const void *context)
{
    struct listener listener = *(const struct listener *)context;
    tunnel_serve(USER_FD, &listener.key, listener.users_pin, admit, &listener);
    child_wait(&listener.verb);
    return 0;
}

static void take_connection(struct listener *listener)
{
    struct child child;
    struct error ignored;
    AUTO_CLOSE int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
    listener->fds[USER_FD] = socket;
    const struct spawn spawn = {.argv = (const char *[]){"a connection", NULL},
                                .fds = listener->fds,
                                .fd_count = COUNT_OF(listener->fds),
                                .run = serve_connection,
                                .context = listener};
    if (socket >= 0 && listener->connections < CONNECTIONS_MAX)
        listener->connections += child_spawn(&spawn, &child, &ignored);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool open_socket(struct listener *listener, struct error *error)
{
    const char *address = variable("NOMAD_IP_" LISTENER_PORT);
    const char *port = variable("NOMAD_PORT_" LISTENER_PORT);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(address, port, &hints, &found) != 0)
        return fail_as(ERROR_INVALID, error, "the job has no port \"" LISTENER_PORT "\"");
    int fd = listener->socket =
        socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    bool listens =
        (bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) ||
        fail_errno(error, "cannot listen on %s, port %s", address, port);
    freeaddrinfo(found);
    return listens;
}

static bool name_task(struct node_task *task, struct error *error)
{
    const char *id = variable("NOMAD_ALLOC_ID");
    if (!text_matches(id, "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", NULL))
        return fail(error, "NOMAD_ALLOC_ID is not an allocation's ID");
    text_format(task->name, sizeof task->name, NODE_NAME_PREFIX "%s", id);
    scope_of_allocation(id, task->scope);
    return true;
}

static bool open_listener(struct listener *listener, struct error *error)
{
    char pin[PIN_SIZE];
    int *fds = listener->fds;
    listener->signals = signals_open_as_server();
    if (!name_task(&listener->task, error) || !open_socket(listener, error))
        return false;
    if (listener->signals < 0 || (fds[CLAIM_FD] = memfd_create("claim", MFD_CLOEXEC)) < 0 ||
        !make_pipe(&fds[LIFELINE_FD], &listener->lifeline) ||
        !make_socket_pair(SOCK_SEQPACKET, &fds[HANDOVER_IN_FD], &fds[HANDOVER_OUT_FD]))
        return fail_errno(error, "cannot prepare the listener");
    random_fill(&listener->key, sizeof listener->key);
    key_pin(&listener->key, pin);
    AUTO_JSON json_t *announcement = json_pack("{si ss}", "schema", JSON_SCHEMA, "pin", pin);
    return json_replace_file(LISTENER_FILE, announcement, error);
}

static bool is_over(const struct listener *listener, uint64_t began)
{
    AUTO_ENTRY struct sandbox_entry kept = {0};
    struct flock holder = {.l_type = F_WRLCK};
    struct error error;
    int claim = listener->fds[CLAIM_FD];
    if (read_claim(claim) == UNCLAIMED)
        return monotonic_ms() - began >= CLAIM_TIMEOUT_MS;
    return fcntl(claim, F_GETLK, &holder) == 0 && holder.l_type == F_UNLCK &&
           !registry_find(&kept, listener->task.name, &error) && error.code == ERROR_NOT_FOUND;
}

/* Returns whether Nomad wants the task to end. */
static bool take_turn(struct listener *listener, int timeout_ms)
{
    struct pollfd either[] = {{listener->signals, POLLIN, 0}, {listener->socket, POLLIN, 0}};
    bool is_stopped = false;
    poll(either, COUNT_OF(either), timeout_ms);
    for (int number; (number = signals_next(listener->signals, NULL));)
        is_stopped |= number != SIGCHLD;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        listener->connections--;
    if (either[1].revents)
        take_connection(listener);
    return is_stopped;
}

int listener_run(const char *users_pin, const struct strings *options, struct error *error)
{
    struct listener listener = {
        .task.options = options, .users_pin = users_pin, .fds = {-1, -1, STDERR_FILENO}};
    bool is_stopped = false;
    if (!open_listener(&listener, error))
        return FLEET_FAILED;
    for (uint64_t began = monotonic_ms(); !is_stopped && !is_over(&listener, began);)
        is_stopped = take_turn(&listener, LOOK_INTERVAL_MS);
    close_fd(&listener.socket);
    close_fd(&listener.lifeline);
    if (is_stopped && !operation_stop(listener.task.name, STOP_GRACE_MS, error) &&
        error->code != ERROR_NOT_FOUND)
        say("%s", error->text);
    for (uint64_t end = monotonic_ms() + FAREWELL_MS; listener.connections && monotonic_ms() < end;)
        take_turn(&listener, FAREWELL_MS / 50);
    if (!is_stopped)
        return read_claim(listener.fds[CLAIM_FD]) == REFUSED ? EXIT_TRY_ELSEWHERE : 0;
    error_set(error, "the task was stopped; what it had kept stays on this node");
    return FLEET_FAILED;
}
