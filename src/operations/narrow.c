/* For `serve`: a client's rules for a sandbox, the values of its headers, and tunnels into it. */
#include <poll.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "operations/operations.h"
#include "store/orders.h"
#include "store/quarantine.h"

enum {
    TIMEOUT_MS = 30 * 1000,
    TUNNEL_PATIENCE_MS = 5 * 1000
};

/* A supervisor that many call at once may hang up on one, which then calls again. */
static bool order(const struct sandbox_entry *entry, json_t *what, int *fd, struct error *error)
{
    AUTO_JSON json_t *owned = what;
    struct wait wait = {.what = "the sandbox to answer", .has_told = true};
    for (;;) {
        AUTO_JSON json_t *answer = orders_send(entry, owned, fd, TIMEOUT_MS, error);
        if (answer || error->code != ERROR_NOT_RUNNING || !registry_is_running(entry->directory) ||
            !wait_some_more(&wait, error))
            return answer != NULL;
    }
}

bool operation_narrow(const struct sandbox_entry *entry, const json_t *narrowing,
                      struct error *error)
{
    return quarantine_check(entry, error) && narrowing_store(entry->path, narrowing, error) &&
           (order(entry, json_pack("{ss}", "order", "narrow"), NULL, error) ||
            error->code == ERROR_NOT_RUNNING);
}

bool operation_set_header_values(const struct sandbox_entry *entry, const json_t *values,
                                 struct error *error)
{
    AUTO_CLOSE int socket = -1;
    if (json_array_size(values) == 0)
        return true;
    if (!order(entry, json_pack("{ss}", "order", "header-values"), &socket, error))
        return false;
    for (size_t i = 0; i < json_array_size(values); i++) {
        char packet[1 + SECRET_VALUE_MAX + 1] = {(char)i};
        text_format(packet + 1, sizeof packet - 1, "%s", text_in(values, i));
        if (send(socket, packet, 1 + strlen(packet + 1), MSG_NOSIGNAL) < 0)
            return fail_errno(error, "cannot pass on the value of a header");
    }
    shutdown(socket, SHUT_WR);
    return poll(&(struct pollfd){socket, POLLIN, 0}, 1, TIMEOUT_MS) > 0 ||
           fail(error, "the sandbox's supervisor does not answer");
}

int operation_open_tunnel(const struct sandbox_entry *entry, uint16_t port, struct error *error)
{
    struct wait wait = {.what = "a tunnel to be free", .has_told = true};
    int fd = -1;
    while (order(entry, json_pack("{ss si}", "order", "tunnel", "port", port), &fd, error) &&
           fd < 0)
        if (!wait_some_more(&wait, error) || monotonic_ms() - wait.began > TUNNEL_PATIENCE_MS) {
            (void)fail_as(ERROR_BUSY, error, "the sandbox has %d calls and connections already",
                          TUNNELS_MAX);
            break;
        }
    return fd;
}
