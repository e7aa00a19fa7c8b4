#include "supervisor/monitor.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

enum {
    LINE_SIZE_MAX = 64 * KIB
};

bool monitor_send(struct monitor *monitor, const char *command, json_t *arguments, int fd)
{
    AUTO_JSON json_t *message = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(message, false, &text);
    bool sent = send_with_fd(monitor->fd, buffer_bytes(&text), text.length, fd);
    monitor->unanswered += sent;
    return sent;
}

static json_t *next_message(struct monitor *monitor)
{
    struct buffer *unread = &monitor->unread;
    const char *end;
    while (!(end = strchr(buffer_text(unread), '\n'))) {
        if (unread->length > LINE_SIZE_MAX ||
            poll(&(struct pollfd){monitor->fd, POLLIN, 0}, 1, monitor->patience_ms) <= 0)
            return NULL;
        ssize_t count = read(monitor->fd, buffer_reserve(unread, 4 * KIB), 4 * KIB);
        if (count <= 0)
            return NULL;
        unread->length += (size_t)count;
    }
    size_t length = (size_t)(end - buffer_text(unread)) + 1;
    json_t *message = json_loadb(buffer_text(unread), length, 0, NULL);
    buffer_consume(unread, length);
    return message;
}

/* Any event may come at any time, and others have a status too. */
static const char *migration_status(json_t *message)
{
    const char *event, *status;
    bool has_status =
        json_unpack(message, "{ss s{ss}}", "event", &event, "data", "status", &status) == 0;
    return has_status && text_equal(event, "MIGRATION") ? status : "";
}

static bool take_message(struct monitor *monitor)
{
    AUTO_JSON json_t *message = next_message(monitor);
    const char *status = migration_status(message);
    monitor->gone |= !message;
    monitor->migrated |= text_equal(status, "completed");
    monitor->unanswered -= json_object_get(message, "return") || json_object_get(message, "error");
    return message && !json_object_get(message, "error") && !text_equal(status, "failed") &&
           !text_equal(status, "cancelled");
}

bool monitor_await_answers(struct monitor *monitor)
{
    bool all_well = true;
    while (monitor->unanswered > 0 && !monitor->gone)
        all_well &= take_message(monitor);
    return all_well && !monitor->gone;
}

/* Through a socket, since newer QEMU takes no plain file by descriptor. */
int monitor_start_migration(struct monitor *monitor, bool incoming)
{
    const struct timeval patience = {.tv_sec = monitor->patience_ms / 1000};
    AUTO_CLOSE int ours = -1, theirs = -1;
    bool started =
        make_socket_pair(SOCK_STREAM, &ours, &theirs) &&
        setsockopt(ours, SOL_SOCKET, incoming ? SO_SNDTIMEO : SO_RCVTIMEO, &patience,
                   sizeof patience) == 0 &&
        monitor_send(monitor, "migrate-set-capabilities",
                     json_pack("{s[{ss sb}{ss sb}]}", "capabilities", "capability", "events",
                               "state", true, "capability", "x-ignore-shared", "state", true),
                     -1) &&
        monitor_send(monitor, "getfd", json_pack("{ss}", "fdname", "state"), theirs) &&
        monitor_send(monitor, incoming ? "migrate-incoming" : "migrate",
                     json_pack("{ss}", "uri", "fd:state"), -1) &&
        monitor_await_answers(monitor);
    return started ? take_fd(&ours) : -1;
}

bool monitor_await_migration(struct monitor *monitor)
{
    while (!monitor->migrated)
        if (!take_message(monitor))
            return false;
    return true;
}

void monitor_free(struct monitor *monitor)
{
    buffer_free(&monitor->unread);
}
