#include "api/routes.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

#include "store/quarantine.h"

enum {
    FIRST_HEAD_SECONDS = 10,
    IDLE_SECONDS = 300,
    ENVD_PORT = 49983,
    INTERPRETER_PORT = 49999
};

static const struct route {
    const char *method, *path;
    handler *handle, *handle_at_front;
    enum {
        NEEDS_KEY,
        READS_SANDBOX, /* these two need it as well */
        LOCKS_SANDBOX,
        IS_SIGNED, /* which the handler checks */
    } needs;
} routes[] = {
    {"POST", "/sandboxes", create_sandbox, forward_creation, NEEDS_KEY},
    {"GET", "/sandboxes", list_sandboxes, list_sandboxes, NEEDS_KEY},
    {"GET", "/sandboxes/*", describe_sandbox, forward_by_id, READS_SANDBOX},
    {"DELETE", "/sandboxes/*", kill_sandbox, forward_kill, LOCKS_SANDBOX},
    {"POST", "/sandboxes/*/timeout", set_timeout, forward_by_id, LOCKS_SANDBOX},
    {"POST", "/sandboxes/*/connect", connect_sandbox, forward_by_id, LOCKS_SANDBOX},
    {"POST", "/sandboxes/*/resume", connect_sandbox, forward_by_id, LOCKS_SANDBOX},
    {"POST", "/sandboxes/*/pause", pause_sandbox, forward_by_id, LOCKS_SANDBOX},
    {"PUT", "/sandboxes/*/network", set_network, forward_by_id, LOCKS_SANDBOX},
    {"GET", "/sandboxes/*/metrics", send_metrics, forward_metrics, READS_SANDBOX},
    {"POST", "/sandboxes/*/snapshots", create_snapshot, forward_by_id, LOCKS_SANDBOX},
    {"POST", "/sandboxes/*/fork", fork_sandbox, forward_by_id, LOCKS_SANDBOX},
    {"GET", "/snapshots", list_snapshots, list_snapshots, NEEDS_KEY},
    {"POST", "/templates", request_build, forward_build, NEEDS_KEY},
    {"GET", "/templates/aliases/*", find_alias, find_alias, NEEDS_KEY},
    {"DELETE", "/templates/*", delete_template, forward_deletion, NEEDS_KEY},
    {"GET", "/templates/*/files/*", offer_upload, forward_by_id, NEEDS_KEY},
    {"PUT", "/uploads/*/*", take_upload, forward_by_id, IS_SIGNED},
    {"POST", "/templates/*/builds/*", start_build, forward_by_id, NEEDS_KEY},
    {"GET", "/templates/*/builds/*/status", report_build, forward_by_id, NEEDS_KEY},
};

static bool matches(const char *pattern, const char *path, struct strings *parameters)
{
    strings_free(parameters);
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (length == 0)
            return false;
        if (*pattern == '*')
            strings_add_format(parameters, "%.*s", (int)length, path);
        path += length;
    }
    return !*path;
}

/* Later versions of a route take what the earlier ones did. */
static const struct route *find_route(struct connection *connection, struct strings *parameters)
{
    const char *path = buffer_text(&connection->path);
    path += text_starts_with(path, "/v2/") || text_starts_with(path, "/v3/") ? strlen("/vN") : 0;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (text_equal(route->method, connection->head.message.method) &&
            matches(route->path, path, parameters))
            return route;
    return NULL;
}

/* Whoever has no key gets no second request, and so holds no process for long. */
static void refuse(struct connection *connection, uint16_t status, const char *why)
{
    connection->is_last = true;
    reply_error(connection, status, "%s", why);
}

bool request_is_secure(const struct request *request)
{
    return request->server->tls ||
           text_equal(request_header(request->connection, "x-forwarded-proto"), "https");
}

static bool has_key(const struct request *request)
{
    const char *key = request_header(request->connection, "x-api-key");
    const struct digest given = digest_of(key, strlen(key));
    return CRYPTO_memcmp(given.hex, request->server->key.hex, sizeof given.hex) == 0;
}

static void serve_control(struct request *request)
{
    struct connection *connection = request->connection;
    const char *method = connection->head.message.method;
    AUTO_STRINGS struct strings parameters = {0};
    struct error error;
    const struct route *route = find_route(connection, &parameters);
    if ((!route || route->needs != IS_SIGNED) && !has_key(request)) {
        refuse(connection, 401, "X-API-Key is not the key that `bulkhead serve` has");
        return;
    }
    if (!route) {
        reply_error(connection, 501,
                    "%s %.200s is not served by Bulkhead; its manual lists what is", method,
                    buffer_text(&connection->path));
        return;
    }
    for (size_t i = 0; i < parameters.count; i++)
        request->parameters[i] = parameters.items[i];
    if (route->needs != IS_SIGNED && !(request->body = request_read_json(connection)))
        return;
    bool is_front = request->server->settings->front != NULL;
    bool names_sandbox =
        !is_front && (route->needs == READS_SANDBOX || route->needs == LOCKS_SANDBOX);
    if ((names_sandbox && !sandbox_open(&request->sandbox, parameters.items[0],
                                        route->needs == LOCKS_SANDBOX, &error)) ||
        !(is_front ? route->handle_at_front : route->handle)(request, &error))
        reply_failure(connection, &error);
}

/* The SDKs look for these words. */
static void say_not_found(struct connection *connection, const char *id)
{
    connection->is_last = true;
    reply_json(connection, 502,
               json_pack("{si ss so}", "code", 502, "message", "The sandbox was not found",
                         "sandboxId", json_text(id)),
               &(struct field){"Should-Retry", "false"});
}

static bool may_enter(const struct request *request, uint16_t port)
{
    struct connection *connection = request->connection;
    const json_t *entry = request->sandbox.entry;
    bool has_token =
        ledger_token_matches(request_header(connection, "x-access-token"), text_at(entry, "token"));
    if (port == ENVD_PORT)
        return has_token || text_equal(buffer_text(&connection->path), "/health") ||
               files_are_signed(connection, entry);
    return has_token ||
           ledger_token_matches(request_header(connection, "e2b-traffic-access-token"),
                                text_at(entry, "traffic_token")) ||
           (port != INTERPRETER_PORT &&
            !json_is_false(value_at(entry, "network.allowPublicTraffic")));
}

static bool wake(struct sandbox *sandbox, const char *id, struct error *error)
{
    sandbox_close(sandbox);
    bool is_awake = sandbox_open(sandbox, id, true, error) &&
                    sandbox_resume(sandbox, DEFAULT_TIMEOUT_MS, error);
    ledger_unlock(id);
    sandbox->is_locked = false;
    return is_awake;
}

static void serve_sandbox_at_front(struct request *request, const char *id, uint16_t port)
{
    struct error error;
    if (forward_to_sandbox(request, id, port != ENVD_PORT && port != INTERPRETER_PORT, &error))
        return;
    request->connection->is_last = true;
    if (error.code == ERROR_NOT_FOUND)
        say_not_found(request->connection, id);
    else if (error.code == ERROR_LOST)
        reply_with_loss(request->connection, &error);
    else
        reply_failure(request->connection, &error);
}

static void serve_sandbox(struct request *request, const char *id, uint16_t port)
{
    struct connection *connection = request->connection;
    struct sandbox *sandbox = &request->sandbox;
    const char *path = buffer_text(&connection->path);
    bool asks_for_health = port == ENVD_PORT && text_equal(path, "/health");
    struct error error;
    if (request->server->settings->front) {
        serve_sandbox_at_front(request, id, port);
        return;
    }
    if (!sandbox_open(sandbox, id, false, &error)) {
        say_not_found(connection, id);
        return;
    }
    if (!may_enter(request, port))
        refuse(connection, 401, "that is not this sandbox's token, or signature");
    else if (!quarantine_check(&sandbox->stored, &error) ||
             (!sandbox_runs(sandbox) && flag_at(sandbox->entry, "auto_resume") &&
              !asks_for_health && !wake(sandbox, id, &error)))
        reply_failure(connection, &error);
    else if (!sandbox_runs(sandbox))
        say_not_found(connection, id);
    else if (asks_for_health)
        reply_json(connection, 204, NULL, NULL);
    else if (port == ENVD_PORT)
        (text_equal(path, "/files") ? serve_files : serve_rpc)(request);
    else if (port == INTERPRETER_PORT)
        serve_interpreter(request);
    else
        serve_port(request, port);
}

/* Such a URL names no sandbox, so each one's token is tried. */
static void serve_signed_files(struct request *request)
{
    if (request->server->settings->front) {
        refuse(request->connection, 501, "on a fleet, a signed URL needs the name 49983-ID.DOMAIN");
        return;
    }
    AUTO_JSON json_t *entries = ledger_list(LEDGER_SANDBOXES);
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry)
        if (files_are_signed(request->connection, entry)) {
            serve_sandbox(request, text_at(entry, "id"), ENVD_PORT);
            return;
        }
    refuse(request->connection, 401, "that is no sandbox's signature");
}

/* A guest's own server answers only under its own name, and so never from the API's origin. */
static void serve_own_origin(struct request *request)
{
    struct connection *connection = request->connection;
    const char *id = request_header(connection, "e2b-sandbox-id");
    const char *port = request_header(connection, "e2b-sandbox-port");
    if (!*id && text_equal(buffer_text(&connection->path), "/files"))
        serve_signed_files(request);
    else if (!*id)
        serve_control(request);
    else if (!*port || text_equal(port, "49983") || text_equal(port, "49999"))
        serve_sandbox(request, id, text_equal(port, "49999") ? INTERPRETER_PORT : ENVD_PORT);
    else
        refuse(connection, 400, "a guest's port is reached by the name that getHost() gives");
}

/* A page can make a browser send a request anywhere, but only under the page's own names. An
 * address is nobody's name. */
static void dispatch(struct request *request)
{
    const char *authority = request->connection->head.message.authority;
    const char *domain = request->server->settings->domain;
    char host[NAME_SIZE], name[NAME_SIZE] = "", *rest = name;
    struct range address;
    struct error ignored;
    uint64_t port;
    size_t length = *authority == '[' ? strcspn(authority, "]") + 1 : strcspn(authority, ":");
    text_format(host, sizeof host, "%.*s", (int)length, authority);
    if (range_parse(host, &address, &ignored) ||
        (name_canonical(host, name) &&
         (text_equal(name, domain) || text_equal(name, "localhost")))) {
        serve_own_origin(request);
        return;
    }
    char *id = strsep(&rest, ".");
    const char *digits = strsep(&id, "-");
    if (rest && text_equal(rest, domain) && text_equal(digits, "api") && !id)
        serve_own_origin(request);
    else if (rest && text_equal(rest, domain) && id &&
             text_to_number(digits, strlen(digits), UINT16_MAX, &port) && port > 0)
        serve_sandbox(request, id, (uint16_t)port);
    else
        refuse(request->connection, 421, "this server has another name; --domain sets it");
}

/* The alarm ends the process, however slowly a head comes. */
int routes_serve_client(const void *context)
{
    const struct server *server = context;
    struct connection connection;
    signal(SIGPIPE, SIG_IGN);
    silence_notices();
    alarm(FIRST_HEAD_SECONDS);
    bool is_open = connection_open(&connection, CLIENT_FD, server->tls);
    while (is_open && connection_next_request(&connection)) {
        struct request request = {.server = server, .connection = &connection};
        alarm(0);
        dispatch(&request);
        sandbox_close(&request.sandbox);
        json_decref(request.body);
        is_open = !connection.is_last && connection.body_has_ended;
        alarm(IDLE_SECONDS);
    }
    connection_close(&connection);
    return 0;
}
