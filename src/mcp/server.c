/* Each tool call runs in a child, so that pings and cancellations are answered meanwhile. */
#include "mcp/server.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/signals.h"
#include "mcp/roots.h"

#define ROOTS_ID "roots"
#define BATCHES_VERSION "2025-03-26" /* the only one that has them */

enum {
    MESSAGE_MAX = 16 * MIB,
    CALLS_MAX = 32,
    OUTPUT_LOCK_FD = 4,
    PROGRESS_INTERVAL_MS = 2000,
    ROOTS_PATIENCE_MS = 5000,
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    INTERNAL_ERROR = -32603,
};

struct server {
    const struct tool_setup *setup;
    const char *instructions;
    int lifeline, output_lock, creation_lock;
    const json_t *request; /* for the child that is being started */
    const char *version;
    bool has_roots;
    uint64_t roots_deadline; /* 0 unless they are awaited */
    json_t *waiting;         /* the calls that came meanwhile */
    struct running_call {
        json_t *request;
        pid_t pid;
        uint64_t began, told;
        bool cancelled;
    } calls[CALLS_MAX];
};

/* Takes over `message`, which may be NULL. */
static void send_message(int lock, json_t *message)
{
    AUTO_JSON json_t *owned = message;
    AUTO_BUFFER struct buffer line = {0};
    if (!owned)
        return;
    json_serialise(owned, false, &line);
    if (lockf(lock, F_LOCK, 0) < 0 || !write_all(STDOUT_FILENO, buffer_bytes(&line), line.length) ||
        lockf(lock, F_ULOCK, 0) < 0)
        _exit(EXIT_OWN_FAILURE);
}

/* Takes over `body`. */
static json_t *response(const json_t *id, const char *kind, json_t *body)
{
    return json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", id, kind, body);
}

static json_t *failure(const json_t *id, int code, const char *text)
{
    return response(id, "error", json_pack("{si so}", "code", code, "message", json_text(text)));
}

static json_t *greeting(struct server *server, const json_t *params)
{
    static const char *const versions[] = {"2025-11-25", "2025-06-18", BATCHES_VERSION,
                                           "2024-11-05"};
    server->version = versions[0];
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (text_equal(text_at(params, "protocolVersion"), versions[i]))
            server->version = versions[i];
    server->has_roots = value_at(params, "capabilities.roots") != NULL;
    return json_pack("{ss s{s{}} s{ss ss} so}", "protocolVersion", server->version, "capabilities",
                     "tools", "serverInfo", "name", "bulkhead", "version", BULKHEAD_VERSION,
                     "instructions", json_text(server->instructions));
}

/* NULL for a notification. It blocks while a tool works. */
static json_t *answer(struct server *server, const json_t *request)
{
    const json_t *id = json_object_get(request, "id"), *params = json_object_get(request, "params");
    const json_t *arguments = json_object_get(params, "arguments");
    const char *method = json_string_value(json_object_get(request, "method"));
    if (id && !json_is_string(id) && !json_is_integer(id))
        return failure(NULL, INVALID_REQUEST, "An id is a string or an integer");
    if (!method)
        return failure(id, INVALID_REQUEST, "A request is an object with a method");
    if (!id)
        return NULL;
    if (text_equal(method, "initialize"))
        return response(id, "result", greeting(server, params));
    if (text_equal(method, "ping"))
        return response(id, "result", json_object());
    if (text_equal(method, "tools/list"))
        return response(id, "result", json_pack("{so}", "tools", tools_list()));
    if (arguments && !json_is_object(arguments))
        return failure(id, INVALID_PARAMS, "The arguments are an object");
    if (!text_equal(method, "tools/call"))
        return failure(id, METHOD_NOT_FOUND, "There is no such method");
    json_t *result = tools_call(server->setup, text_at(params, "name"), arguments);
    return result ? response(id, "result", result)
                  : failure(id, INVALID_PARAMS, "There is no such tool");
}

/* The requests of a batch take their turns. */
static int answer_in_child(const void *context)
{
    struct server *server = (struct server *)context;
    bool is_batch = json_is_array(server->request);
    json_t *message = is_batch ? json_array() : answer(server, server->request);
    for (size_t i = 0; i < json_array_size(server->request); i++)
        json_array_append_new(message, answer(server, json_array_get(server->request, i)));
    signal(SIGTERM, SIG_IGN); /* too late to cancel: half a line would end the session */
    if (!is_batch || json_array_size(message) > 0)
        send_message(OUTPUT_LOCK_FD, message);
    return 0;
}

/* Returns a free slot, or CALLS_MAX. */
static size_t reap_calls(struct server *server)
{
    size_t free_slot = CALLS_MAX;
    for (size_t i = 0; i < CALLS_MAX; i++) {
        int status = 0;
        if (server->calls[i].pid && waitpid(server->calls[i].pid, &status, WNOHANG) != 0) {
            if (status != 0 && !server->calls[i].cancelled)
                send_message(server->output_lock,
                             failure(value_at(server->calls[i].request, "id"), INTERNAL_ERROR,
                                     "The call's process was killed"));
            json_decref(server->calls[i].request);
            server->calls[i].pid = 0;
        }
        free_slot = server->calls[i].pid ? free_slot : i;
    }
    return free_slot;
}

static void start_call(struct server *server, json_t *request)
{
    const int fds[] = {-1,
                       STDOUT_FILENO,
                       STDERR_FILENO,
                       [TOOL_LIFELINE_FD] = server->lifeline,
                       [OUTPUT_LOCK_FD] = server->output_lock,
                       [TOOL_CREATION_LOCK_FD] = server->creation_lock};
    const struct spawn spawn = {.argv = (const char *[]){"a tool call", NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .run = answer_in_child,
                                .context = server};
    struct error error;
    struct child child;
    size_t slot = reap_calls(server);
    server->request = request;
    error_set(&error, "%d calls are running already; wait for one, or cancel it", CALLS_MAX);
    if (slot == CALLS_MAX || !child_spawn(&spawn, &child, &error)) {
        send_message(server->output_lock,
                     failure(value_at(request, "id"), INTERNAL_ERROR, error.text));
        return;
    }
    uint64_t now = monotonic_ms();
    server->calls[slot] = (struct running_call){json_incref(request), child.pid, now, now, false};
}

static void cancel(struct server *server, const json_t *id)
{
    for (struct running_call *call = server->calls; call < server->calls + CALLS_MAX; call++) {
        if (call->pid && json_equal(value_at(call->request, "id"), id)) {
            call->cancelled = true;
            kill(call->pid, SIGTERM);
        }
    }
}

/* A client that has asked for it waits for as long as it hears of progress. */
static void tell_of_progress(struct server *server)
{
    uint64_t now = monotonic_ms();
    for (struct running_call *call = server->calls; call < server->calls + CALLS_MAX; call++) {
        json_t *token = call->pid ? value_at(call->request, "params._meta.progressToken") : NULL;
        if (!token || call->cancelled || now < call->told + PROGRESS_INTERVAL_MS)
            continue;
        call->told = now;
        send_message(server->output_lock,
                     json_pack("{ss ss s{sO sI}}", "jsonrpc", "2.0", "method",
                               "notifications/progress", "params", "progressToken", token,
                               "progress", (json_int_t)(now - call->began) / 1000));
    }
}

static void ask_for_roots(struct server *server)
{
    if (!server->setup->needs_root || !server->has_roots)
        return;
    server->roots_deadline = monotonic_ms() + ROOTS_PATIENCE_MS;
    send_message(server->output_lock,
                 json_pack("{ss ss ss}", "jsonrpc", "2.0", "id", ROOTS_ID, "method", "roots/list"));
}

static void stop_awaiting_roots(struct server *server)
{
    server->roots_deadline = 0;
    for (size_t i = 0; i < json_array_size(server->waiting); i++)
        start_call(server, json_array_get(server->waiting, i));
    json_array_clear(server->waiting);
}

static void take_response(struct server *server, const json_t *message)
{
    if (!server->setup->needs_root || !text_equal(text_at(message, "id"), ROOTS_ID))
        return;
    roots_choose(value_at(message, "result.roots"), server->setup->specification);
    stop_awaiting_roots(server);
}

static void take_line(struct server *server, const char *line, size_t length)
{
    AUTO_JSON json_t *request = json_loadb(line, length, JSON_ALLOW_NUL, NULL);
    const char *method = text_at(request, "method");
    const json_t *arguments = value_at(request, "params.arguments");
    bool is_batch = json_array_size(request) > 0 && text_equal(server->version, BATCHES_VERSION);
    bool is_call = text_equal(method, "tools/call") && (!arguments || json_is_object(arguments));
    if (strspn(line, " \t\r") >= length)
        return;
    if (!request)
        send_message(server->output_lock, failure(NULL, PARSE_ERROR, "That is not JSON"));
    else if (!*method && (value_at(request, "result") || value_at(request, "error")))
        take_response(server, request);
    else if (text_equal(method, "notifications/cancelled"))
        cancel(server, value_at(request, "params.requestId"));
    else if (text_equal(method, "notifications/initialized") ||
             text_equal(method, "notifications/roots/list_changed"))
        ask_for_roots(server);
    else if (!is_batch && !is_call)
        send_message(server->output_lock, answer(server, request));
    else if (server->roots_deadline && json_array_size(server->waiting) < CALLS_MAX)
        json_array_append(server->waiting, request);
    else
        start_call(server, request);
}

static ssize_t read_input(struct server *server, int endings, struct buffer *input)
{
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {endings, POLLIN, 0}};
    do {
        bool is_idle = !server->roots_deadline;
        for (size_t i = 0; i < CALLS_MAX; i++)
            is_idle &= !server->calls[i].pid;
        poll(sources, COUNT_OF(sources), is_idle ? -1 : PROGRESS_INTERVAL_MS / 4);
        while (signals_next(endings, NULL))
            reap_calls(server);
        if (server->roots_deadline && monotonic_ms() >= server->roots_deadline)
            stop_awaiting_roots(server);
        tell_of_progress(server);
    } while (!sources[0].revents);
    return read(STDIN_FILENO, buffer_reserve(input, 64 * KIB), 64 * KIB);
}

static bool read_requests(struct server *server, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    AUTO_CLOSE int endings = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    for (ssize_t count; (count = read_input(server, endings, &input)) > 0;) {
        input.length += (size_t)count;
        for (const char *line, *end;
             line = buffer_text(&input),
             (end = memchr(line, '\n', MIN(input.length, MESSAGE_MAX + 1)));) {
            take_line(server, line, (size_t)(end - line));
            buffer_consume(&input, (size_t)(end - line) + 1);
        }
        if (input.length > MESSAGE_MAX)
            return fail(error, "a message is longer than %zu MiB", MESSAGE_MAX / MIB);
    }
    return true;
}

bool mcp_serve(const struct tool_setup *setup, const char *instructions, struct error *error)
{
    AUTO_CLOSE int lifeline = -1, held_end = -1;
    AUTO_CLOSE int output_lock = memfd_create("output", MFD_CLOEXEC),
                   creation_lock = memfd_create("creation", MFD_CLOEXEC);
    if (output_lock < 0 || creation_lock < 0 || !make_pipe(&lifeline, &held_end))
        return fail_errno(error, "cannot start the server");
    AUTO_JSON json_t *waiting = json_array();
    struct server server = {setup,         instructions,  lifeline,          output_lock,
                            creation_lock, .version = "", .waiting = waiting};
    bool served = read_requests(&server, error);
    for (size_t i = 0; i < CALLS_MAX; i++)
        if (server.calls[i].pid)
            json_decref(server.calls[i].request);
    return served;
}
