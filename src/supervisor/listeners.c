#include "supervisor/listeners.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum {
    TUNNELS_KEPT_FOR_JOBS = 20
};

/* TUNNELS_MAX if there is none. */
static uint16_t free_tunnel(const struct guest *guest, uint16_t port)
{
    uint16_t tunnel = port ? TUNNELS_KEPT_FOR_JOBS : 0;
    while (tunnel < TUNNELS_MAX &&
           (guest->tunnel_in_use[tunnel] || !tunnel_finished(&guest->channel, tunnel)))
        tunnel++;
    return tunnel;
}

static void finish_inbound(struct listeners *listeners, size_t tunnel)
{
    if (listeners->inbound[tunnel].fd >= 0)
        unsent_finish(listeners->unsent, &listeners->inbound[tunnel], NULL, false);
}

static void client_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct listener *listener = CONTAINER_OF(watch, struct listener, socket);
    struct guest *guest = listener->all->guest;
    struct event_log *log = listener->all->log;
    uint16_t port = listener->port.guest_port, tunnel = free_tunnel(guest, port);
    AUTO_CLOSE int fd = tunnel < TUNNELS_MAX ? accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    /* A full log must not keep the user from fetching the sandbox's work. */
    if (fd < 0 || (port && event_log_full(log)) ||
        !event_log_write(log, port ? "inbound" : "job",
                         port ? json_pack("{si}", "port", port) : json_object()))
        return;
    finish_inbound(listener->all, tunnel);
    listener->all->is_lent[tunnel] = false;
    if (port) {
        listener->all->inbound[tunnel] = (struct host_socket){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
        if (listener->all->inbound[tunnel].fd < 0)
            return;
        listener->all->came_through[tunnel] = listener;
        socket_reset_on_close(fd, true);
    }
    guest->tunnel_in_use[tunnel] = true;
    guest_send(guest,
               (struct guest_message){.type = GUEST_OPEN_TUNNEL, .tunnel = tunnel, .port = port});
    channel_attach_tunnel(&guest->channel, tunnel, false, take_fd(&fd));
}

bool listeners_open_tunnel(struct listeners *listeners, uint16_t port, int *fd, struct error *error)
{
    struct guest *guest = listeners->guest;
    uint16_t tunnel = free_tunnel(guest, port);
    AUTO_CLOSE int ours = -1;
    if (tunnel == TUNNELS_MAX || guest->phase != PHASE_RUNNING)
        return true;
    if (port && event_log_full(listeners->log))
        return fail(error, LOG_IS_FULL);
    if (!event_log_write(listeners->log, port ? "inbound" : "job",
                         port ? json_pack("{si}", "port", port) : json_object()))
        return fail(error, "%s", listeners->log->failure.text);
    if (!make_socket_pair(SOCK_STREAM, &ours, fd))
        return fail_errno(error, "cannot make a socket pair");
    finish_inbound(listeners, tunnel);
    listeners->is_lent[tunnel] = true;
    guest->tunnel_in_use[tunnel] = true;
    guest_send(guest, (struct guest_message){.type = port ? GUEST_OPEN_TUNNEL : GUEST_OPEN_CALL,
                                             .tunnel = tunnel,
                                             .port = port});
    channel_attach_tunnel(&guest->channel, tunnel, false, take_fd(&ours));
    return true;
}

static void add(struct listeners *listeners, int fd, const struct published_port *port)
{
    size_t place = 0;
    while (place < listeners->count && listeners->each[place].socket.fd >= 0)
        place++;
    INVARIANT(place < COUNT_OF(listeners->each));
    listeners->count = MAX(listeners->count, place + 1);
    listeners->each[place] =
        (struct listener){listeners, {.fd = fd, .ready = client_arrived}, *port};
}

bool listeners_publish(struct listeners *listeners, const struct published_port *port,
                       struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size = address_to_socket(&port->address, port->host_port, &address);
    if (listeners->count == 0)
        return fail(error, "it is ending; try again once it has");
    AUTO_CLOSE int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno(error, "cannot make a socket for %s",
                          address_format(&port->address).text);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on %s:%u", address_format(&port->address).text,
                          port->host_port);
    add(listeners, take_fd(&fd), port);
    return true;
}

bool listeners_withdraw(struct listeners *listeners, const struct published_port *port)
{
    for (struct listener *each = listeners->each; each < listeners->each + listeners->count;
         each++) {
        if (each->socket.fd < 0 || memcmp(&each->port, port, sizeof *port) != 0)
            continue;
        watch_close(listeners->guest->channel.loop, &each->socket);
        for (size_t tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
            if (listeners->came_through[tunnel] == each)
                host_socket_cut(&listeners->inbound[tunnel]);
        return true;
    }
    return false;
}

bool listeners_open(struct listeners *listeners, struct guest *guest, struct unsent *unsent,
                    struct event_log *log, int control, const struct published_ports *ports,
                    struct error *error)
{
    *listeners = (struct listeners){.guest = guest, .unsent = unsent, .log = log};
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        listeners->inbound[i].fd = -1;
    if (control < 0)
        return fail_errno(error, "cannot make the sandbox's control socket");
    add(listeners, control, &(struct published_port){0});
    for (size_t i = 0; i < ports->count; i++)
        if (!listeners_publish(listeners, &ports->ports[i], error))
            return fail_within(error, "-p");
    return true;
}

void listeners_update(struct listeners *listeners)
{
    struct guest *guest = listeners->guest;
    for (size_t tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        if (tunnel_finished(&guest->channel, tunnel))
            finish_inbound(listeners, tunnel);
    for (struct listener *each = listeners->each; each < listeners->each + listeners->count; each++)
        watch_set(guest->channel.loop, &each->socket,
                  each->socket.fd >= 0 && guest->phase == PHASE_RUNNING && !guest->channel.paused &&
                          free_tunnel(guest, each->port.guest_port) < TUNNELS_MAX
                      ? EPOLLIN
                      : 0);
}

void listeners_cut(struct listeners *listeners)
{
    for (size_t tunnel = 0; tunnel < TUNNELS_MAX; tunnel++) {
        host_socket_cut(&listeners->inbound[tunnel]);
        if (listeners->is_lent[tunnel])
            channel_cut_tunnel(&listeners->guest->channel, tunnel);
    }
    listeners_update(listeners);
}

void listeners_close(struct listeners *listeners)
{
    if (!listeners->guest)
        return;
    for (size_t tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        finish_inbound(listeners, tunnel);
    while (listeners->count)
        watch_close(listeners->guest->channel.loop, &listeners->each[--listeners->count].socket);
}
