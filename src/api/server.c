/* Each connection has a process, so that one which is slow holds up nobody, and an operation can
 * block. Nothing is kept in memory, so any of them may end at any moment. */
#include "api/server.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/launcher.h"
#include "api/routes.h"
#include "api/timekeeper.h"
#include "base/signals.h"

#define KEY_VARIABLE "BULKHEAD_API_KEY"

enum {
    KEY_LENGTH_MIN = 16
};

struct listener {
    struct server server;
    int socket, signals, launcher;
    struct address address;
    struct child launcher_process, timekeeper;
    size_t connections;
};

static bool parse_address(const char *text, struct listener *listener, struct error *error)
{
    char host[64] = "127.0.0.1";
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    struct range range;
    uint64_t port;
    if (colon && !text_starts_with(text, "localhost:"))
        text_format(host, sizeof host, "%.*s", (int)(colon - text), text);
    if (strchr(host, '/') || !range_parse(host, &range, error) ||
        !text_to_number(digits, strlen(digits), UINT16_MAX, &port))
        return fail(error, "--listen: '%s' is not [ADDRESS:]PORT, as in 127.0.0.1:49980", text);
    listener->address = range.base;
    listener->server.port = (uint16_t)port;
    return true;
}

static bool is_loopback(const struct address *address)
{
    return address_is_ip4(address) ? address->bytes[12] == 127
                                   : memcmp(address->bytes, &in6addr_loopback, 16) == 0;
}

static bool check_settings(const struct server_settings *settings, struct listener *listener,
                           struct error *error)
{
    char name[NAME_SIZE];
    if (!parse_address(settings->listen, listener, error))
        return false;
    if (!name_canonical(settings->domain, name) || !text_equal(name, settings->domain))
        return fail(error, "--domain takes a name in lower case, without a port");
    if (!settings->certificate != !settings->private_key)
        return fail(error, "--tls-cert and --tls-key go together; give both");
    return is_loopback(&listener->address) || settings->certificate ||
           settings->is_plain_anywhere ||
           fail(error, "beyond loopback the key would travel in the clear; give --tls-cert and "
                       "--tls-key, or --no-tls if something else encrypts it");
}

static bool open_socket(struct listener *listener, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size = address_to_socket(&listener->address, listener->server.port, &address);
    int fd = listener->socket =
        socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return fail_errno(error, "cannot listen on %s; --listen chooses another",
                          listener->server.settings->listen);
    listener->server.port = ntohs(((struct sockaddr_in *)&address)->sin_port);
    return true;
}

static bool load_certificate(struct server *server, struct error *error)
{
    const struct server_settings *settings = server->settings;
    if (!settings->certificate)
        return true;
    SSL_CTX *tls = server->tls = SSL_CTX_new(TLS_server_method());
    INVARIANT(tls && SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION));
    SSL_CTX_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    if (SSL_CTX_use_certificate_chain_file(tls, settings->certificate) == 1 &&
        SSL_CTX_use_PrivateKey_file(tls, settings->private_key, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(tls) == 1)
        return true;
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return fail(error, "%s and %s are not a certificate and its key, in PEM form: %s",
                settings->certificate, settings->private_key, reason ? reason : "unreadable");
}

/* Only its digest stays, so that no sandbox's supervisor inherits it. */
static bool take_given_key(struct server *server, bool *was_given, struct error *error)
{
    char *key = getenv(KEY_VARIABLE);
    if (!(*was_given = key != NULL))
        return true;
    size_t length = strlen(key);
    server->key = digest_of(key, length);
    explicit_bzero(key, length);
    unsetenv(KEY_VARIABLE);
    return length >= KEY_LENGTH_MIN ||
           fail(error, KEY_VARIABLE " needs %d characters or more; without it, one is made up",
                KEY_LENGTH_MIN);
}

static void print_variables(struct listener *listener, bool key_was_given)
{
    struct server *server = &listener->server;
    char key[64] = "\"$" KEY_VARIABLE "\"", url[NAME_SIZE + 32];
    uint8_t random[20];
    if (!key_was_given) {
        random_fill(random, sizeof random);
        text_hex(stpcpy(key, "e2b_"), random, sizeof random);
        server->key = digest_of(key, strlen(key));
    }
    bool by_name = server->tls || !text_equal(server->settings->domain, "localhost");
    text_format(url, sizeof url, "http%s://%s:%u", server->tls ? "s" : "",
                by_name ? server->settings->domain : address_format(&listener->address).text,
                server->port);
    printf("export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\nexport E2B_API_KEY=%s\n", url, url,
           key);
    fflush(stdout);
}

bool server_start_process(const struct server *server, int launcher, int (*run)(const void *server),
                          int client, struct child *child, struct error *error)
{
    const int fds[] = {-1, -1, STDERR_FILENO, [LAUNCHER_FD] = launcher, [CLIENT_FD] = client};
    const struct spawn spawn = {.argv = (const char *[]){"a process of the server", NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .run = run,
                                .context = server};
    return child_spawn(&spawn, child, error);
}

json_t *server_domain(const struct server *server)
{
    const char *domain = server->settings->domain;
    return server->port == (server->tls ? 443 : 80) ? json_string(domain)
                                                    : json_sprintf("%s:%u", domain, server->port);
}

/* Without a process, and so without TLS: there, one too many is only closed. */
static void turn_away(const struct listener *listener, int client)
{
    static const char reply[] =
        "HTTP/1.1 429 Too Many Requests\r\nContent-Type: application/json\r\nConnection: close\r\n"
        "\r\n{\"code\":429,\"message\":\"the server has all the connections that it takes\"}\n";
    char request[16 * KIB];
    if (listener->server.tls)
        return;
    recv(client, request, sizeof request, MSG_DONTWAIT);
    send(client, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_client(struct listener *listener)
{
    struct child child;
    struct error error;
    AUTO_CLOSE int client = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return;
    if (listener->connections < listener->server.settings->max_connections &&
        server_start_process(&listener->server, listener->launcher, routes_serve_client, client,
                             &child, &error))
        listener->connections++;
    else
        turn_away(listener, client);
}

static bool reap(struct listener *listener, struct error *error)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0; listener->connections--)
        if (pid == listener->launcher_process.pid || pid == listener->timekeeper.pid)
            return fail(error, "a process of the server was killed; start the server again");
    return true;
}

static bool take_clients(struct listener *listener, struct error *error)
{
    for (;;) {
        struct pollfd either[] = {{listener->signals, POLLIN, 0}, {listener->socket, POLLIN, 0}};
        poll(either, COUNT_OF(either), -1);
        for (int number; (number = signals_next(listener->signals, NULL));)
            if (number != SIGCHLD)
                return true;
        if (!reap(listener, error))
            return false;
        if (either[1].revents)
            take_client(listener);
    }
}

bool api_check_specification(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    bool is_unshared = plan->is_unshared;
    plan->is_unshared = false; /* which only a clone may be */
    bool is_usable = specification_complete(specification, error) &&
                     secrets_take(&plan->access.secrets, &plan->access.policy,
                                  &plan->access.setup_policy, error) &&
                     accelerator_choose(&plan->machine.accelerator, error);
    plan->is_unshared = is_unshared;
    return is_usable;
}

static bool start_helpers(struct server_settings *settings, struct listener *listener,
                          struct error *error)
{
    if (!settings->front &&
        (listener->launcher = launcher_start(settings, &listener->launcher_process, error)) < 0)
        return false;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot hide the key");
    return settings->front ||
           server_start_process(&listener->server, listener->launcher, timekeeper_run, -1,
                                &listener->timekeeper, error);
}

/* The launcher starts before any key is loaded or made, and takes the operator's secrets along. */
bool api_serve(struct server_settings *settings, struct error *error)
{
    struct listener listener = {.server.settings = settings, .socket = -1, .launcher = -1};
    bool key_was_given;
    listener.signals = signals_open_as_server();
    bool is_well = check_settings(settings, &listener, error) &&
                   take_given_key(&listener.server, &key_was_given, error) &&
                   open_socket(&listener, error) && start_helpers(settings, &listener, error) &&
                   load_certificate(&listener.server, error);
    if (is_well) {
        random_fill(listener.server.upload_key, sizeof listener.server.upload_key);
        print_variables(&listener, key_was_given);
        if (settings->front)
            settings->front->take_key(settings->front, &listener.server.key);
        if (settings->front && !key_was_given)
            notify("only a front with this key in " KEY_VARIABLE " will find these sandboxes");
        is_well = take_clients(&listener, error);
    }
    SSL_CTX_free(listener.server.tls);
    close_fd(&listener.socket);
    close_fd(&listener.signals);
    close_fd(&listener.launcher);
    return is_well;
}
