#include "init/tunnels.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "init/call/call.h"
#include "init/containers.h"
#include "init/freeze.h"
#include "wire/names.h"

static bool is_open[TUNNELS_MAX];

/* It takes the sandbox's user and environment unless it brings its own. */
static int run_another_job(const void *context)
{
    static struct worker worker;
    const struct job *first = context;
    struct error error;
    worker_open(&worker);
    worker_await_job(&worker, STDIN_FILENO);
    env_inherit(&worker.job.env, &first->env);
    if (!worker.job.user[0])
        memcpy(worker.job.user, first->user, USER_SIZE);
    worker_finish(&worker, worker_run(&worker, &error), &error);
}

static int start_worker(const struct job *first, bool is_call)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    struct child child;
    struct error ignored;
    if (!make_socket_pair(SOCK_STREAM, &ours, &theirs))
        return -1;
    const struct spawn spawn = {.argv = (const char *[]){"a worker", NULL},
                                .fds = &theirs,
                                .fd_count = 1,
                                .run = is_call ? call_run : run_another_job,
                                .context = first};
    return child_spawn(&spawn, &child, &ignored) ? take_fd(&ours) : -1;
}

/* Inside one kernel this waits only for a server whose queue is full, and then not for long. */
static int connect_to(const void *address, socklen_t size)
{
    AUTO_CLOSE int fd =
        socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 2}, sizeof(struct timeval));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(fd, address, size) == 0 ? take_fd(&fd) : -1;
}

/* Development servers often listen on localhost alone, and some on its IPv6 address alone. */
static int connect_to_port(uint16_t port)
{
    const struct sockaddr_in local = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    const struct sockaddr_in outer = {AF_INET, htons(port), {htonl(GUEST_ADDRESS)}, {0}};
    const struct sockaddr_in6 local6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to(&local, sizeof local);
    fd = fd < 0 ? connect_to(&local6, sizeof local6) : fd;
    return fd < 0 ? connect_to(&outer, sizeof outer) : fd;
}

void tunnels_open(struct worker *first, const struct guest_message *request)
{
    is_open[request->tunnel] = true;
    if (!request->port && !disks_are_frozen()) /* an earlier job may have installed an engine */
        containers_offer(&first->loop, &first->job);
    channel_attach_tunnel(&first->channel, request->tunnel, true,
                          request->port
                              ? connect_to_port(request->port)
                              : start_worker(&first->job, request->type == GUEST_OPEN_CALL));
}

void tunnels_report_closed(struct worker *first)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        if (is_open[i] && tunnel_finished(&first->channel, i)) {
            is_open[i] = false;
            guest_message_send(&first->channel, &(struct guest_message){.type = GUEST_TUNNEL_CLOSED,
                                                                        .tunnel = (uint16_t)i});
        }
    }
}

void tunnels_forget(void)
{
    memset(is_open, 0, sizeof is_open);
}
