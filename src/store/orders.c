#include "store/orders.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum {
    ORDER_MAX = 16 * KIB
};

bool orders_send_json(int socket, const json_t *value, int fd)
{
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(value, false, &text);
    return send_with_fd(socket, buffer_bytes(&text), text.length, fd);
}

json_t *orders_receive_json(int socket, int *fd)
{
    char text[ORDER_MAX];
    struct passed_fds passed = {0};
    ssize_t length = receive_with_fds(socket, text, sizeof text, &passed);
    if (fd)
        *fd = passed.count ? passed.fds[--passed.count] : -1;
    passed_fds_close(&passed);
    return length > 0 ? json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, NULL) : NULL;
}

int orders_post(const struct sandbox_entry *entry, const json_t *order)
{
    AUTO_CLOSE int socket = registry_connect(entry, SOCKET_ORDERS);
    return socket >= 0 && orders_send_json(socket, order, -1) ? take_fd(&socket) : -1;
}

json_t *orders_await(int socket, int *fd, int timeout_ms, struct error *error)
{
    bool spoke = socket >= 0 && poll(&(struct pollfd){socket, POLLIN, 0}, 1, timeout_ms) > 0;
    AUTO_JSON json_t *answer = orders_receive_json(socket, fd);
    if (answer && !json_object_get(answer, "error"))
        return json_incref(answer);
    if (answer) {
        error_set(error, "%s", text_at(answer, "error"));
    } else if (spoke || socket < 0) {
        error_set(error, "it is not running; `bulkhead ps` shows how it ended");
        error->code = ERROR_NOT_RUNNING;
    } else {
        error_set(error, "its supervisor does not answer");
        error->code = ERROR_BUSY;
    }
    return NULL;
}

json_t *orders_send(const struct sandbox_entry *entry, const json_t *order, int *fd, int timeout_ms,
                    struct error *error)
{
    AUTO_CLOSE int socket = orders_post(entry, order);
    json_t *answer = orders_await(socket, fd, timeout_ms, error);
    if (!answer)
        error_prefix(error, "sandbox %s", registry_name(entry->record));
    return answer;
}

static void order_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct orders *orders = CONTAINER_OF(watch, struct caller, watch)->orders;
    AUTO_JSON json_t *order = orders_receive_json(watch->fd, NULL);
    AUTO_JSON json_t *answer = json_pack("{si}", "schema", JSON_SCHEMA);
    AUTO_CLOSE int fd = -1;
    struct error error;
    if (order && !orders->obey(orders, order, &fd, &error))
        json_object_set_new(answer, "error", json_text(error.text));
    if (order)
        orders_send_json(watch->fd, answer, fd);
    watch_close(orders->loop, watch);
}

/* A caller that says nothing loses its place to later ones, and so holds nobody up. */
static void caller_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct orders *orders = CONTAINER_OF(watch, struct orders, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = &orders->callers[orders->calls++ % CALLERS_MAX];
    for (size_t i = 0; i < CALLERS_MAX && caller->watch.fd >= 0; i++)
        caller = &orders->callers[orders->calls++ % CALLERS_MAX];
    watch_close(orders->loop, &caller->watch);
    caller->watch.fd = fd;
    watch_set(orders->loop, &caller->watch, EPOLLIN);
}

bool orders_open(struct orders *orders, struct loop *loop, const struct sandbox_entry *entry,
                 struct error *error)
{
    orders->listener = (struct watch){registry_listen(entry, SOCKET_ORDERS), 0, caller_arrived};
    if (orders->listener.fd < 0)
        return fail_errno(error, "cannot make a socket in %s", entry->path);
    orders->loop = loop;
    for (size_t i = 0; i < CALLERS_MAX; i++)
        orders->callers[i] = (struct caller){orders, {.fd = -1, .ready = order_arrived}};
    watch_set(loop, &orders->listener, EPOLLIN);
    return true;
}

void orders_close(struct orders *orders)
{
    if (!orders->loop)
        return;
    watch_close(orders->loop, &orders->listener);
    for (size_t i = 0; i < CALLERS_MAX; i++)
        watch_close(orders->loop, &orders->callers[i].watch);
}
