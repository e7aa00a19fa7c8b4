#include "supervisor/serve.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "supervisor/counter_report.h"
#include "supervisor/network.h"
#include "supervisor/signals.h"
#include "supervisor/start_event.h"
#include "supervisor/stdio_relays.h"

struct server {
    const struct serve_plan *plan;
    struct loop loop;
    struct event_log log;
    struct network network;
    struct watch listener, signals;
    bool stopping;
};

/* What a killed server left behind refuses connections; anything else at the path is not ours. */
static bool is_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(fd, (const struct sockaddr *)address, sizeof *address) < 0 &&
           errno == ECONNREFUSED;
}

static bool listen_at(const char *path, int *listener, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!text_format(address.sun_path, sizeof address.sun_path, "%s", path))
        return fail(error, "%s is too long for a socket; the limit is %zu bytes", path,
                    sizeof address.sun_path - 1);
    if (is_stale_socket(&address))
        unlink(path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 8) < 0)
        return errno == EADDRINUSE
                   ? fail(error, "%s is in use; stop what serves it, or choose another path", path)
                   : fail_errno(error, "cannot listen on %s", path);
    *listener = take_fd(&fd);
    return true;
}

static void vmm_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct server *server = CONTAINER_OF(watch, struct server, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        network_attach(&server->network, fd);
}

static void signal_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    CONTAINER_OF(watch, struct server, signals)->stopping |= signals_next(watch->fd) != 0;
}

static bool serve(struct server *server, struct error *error)
{
    const struct serve_plan *plan = server->plan;
    if (!loop_open(&server->loop))
        return fail_errno(error, "cannot make an event loop");
    if ((server->signals.fd = signals_open(error)) < 0 ||
        !listen_at(plan->socket_path, &server->listener.fd, error) ||
        !start_event_write(&server->log, &plan->policy,
                           json_pack("{so}", "listen", json_text(plan->socket_path)), error) ||
        !network_start(&server->network, &server->loop, plan->config, &plan->policy, &server->log,
                       error) ||
        !stdio_relay_messages(error))
        return false;
    watch_set(&server->loop, &server->signals, EPOLLIN);
    for (bool announced = false; !server->stopping;) {
        bool is_free = server->network.ready && !server->network.has_link;
        if (is_free && !announced)
            notify("gate %s is listening on %s", server->log.id, plan->socket_path);
        announced |= is_free;
        watch_set(&server->loop, &server->listener, is_free ? EPOLLIN : 0);
        loop_turn(&server->loop, false);
        if (!network_check(&server->network, error))
            return false;
    }
    return true;
}

bool serve_run(const struct serve_plan *plan, struct error *error)
{
    AUTO_FREE struct server *server = allocate(1, sizeof *server);
    server->plan = plan;
    server->log.fd = -1;
    server->listener = (struct watch){.fd = -1, .ready = vmm_arrived};
    server->signals = (struct watch){.fd = -1, .ready = signal_arrived};
    bool served = serve(server, error);
    if (server->listener.fd >= 0)
        unlink(plan->socket_path);
    network_stop(&server->network);
    if (server->log.fd >= 0)
        event_log_write(&server->log, "end",
                        json_pack("{so so}", "denials",
                                  denials_report(&server->network.dialer.denials), "network",
                                  counters_json(&server->network.counters)));
    stdio_await_messages(-1, 500);
    network_free(&server->network);
    event_log_close(&server->log);
    close_fd(&server->listener.fd);
    close_fd(&server->signals.fd);
    loop_close(&server->loop);
    return served;
}
