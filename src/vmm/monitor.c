#include "vmm/monitor.h"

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
    bool sent = send_with_fd(monitor->watch.fd, buffer_bytes(&text), text.length, fd);
    monitor->unanswered += sent;
    return sent;
}

static json_t *next_message(struct monitor *monitor, int timeout_ms)
{
    struct buffer *unread = &monitor->unread;
    const char *end;
    while (!(end = strchr(buffer_text(unread), '\n'))) {
        if (poll(&(struct pollfd){monitor->watch.fd, POLLIN, 0}, 1, timeout_ms) <= 0)
            return NULL;
        ssize_t count = read(monitor->watch.fd, buffer_reserve(unread, 4 * KIB), 4 * KIB);
        monitor->gone = count <= 0 || unread->length > LINE_SIZE_MAX;
        if (monitor->gone)
            return NULL;
        unread->length += (size_t)count;
    }
    size_t length = (size_t)(end - buffer_text(unread)) + 1;
    json_t *message = json_loadb(buffer_text(unread), length, 0, NULL);
    buffer_consume(unread, length);
    return message;
}

/* False if it tells of a failure. Any event may come at any time. */
static bool note(struct monitor *monitor, const json_t *message)
{
    const char *event = text_at(message, "event");
    const char *migration = text_equal(event, "MIGRATION") ? text_at(message, "data.status") : "";
    bool is_error = value_at(message, "error") != NULL;
    if (is_error && !monitor->complaint[0])
        text_format(monitor->complaint, sizeof monitor->complaint, "%s",
                    text_at(message, "error.desc"));
    if (text_equal(event, "STOP") || text_equal(event, "RESUME"))
        monitor->is_paused = text_equal(event, "STOP");
    if (text_equal(event, "BLOCK_IO_ERROR")) {
        monitor->disk_failed = true;
        monitor->disk_is_full |= flag_at(message, "data.nospace");
    }
    monitor->has_shut_down |= text_equal(event, "SHUTDOWN");
    monitor->migrated |= text_equal(migration, "completed");
    if (monitor->unanswered > 0 && (is_error || value_at(message, "return")))
        monitor->unanswered--;
    return !is_error && !text_equal(migration, "failed") && !text_equal(migration, "cancelled");
}

static bool take_message(struct monitor *monitor)
{
    AUTO_JSON json_t *message = next_message(monitor, monitor->timeout_ms);
    monitor->gone |= !message;
    return message && note(monitor, message);
}

static void events_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    struct monitor *monitor = CONTAINER_OF(watch, struct monitor, watch);
    /* One read a turn, so that a QEMU that never stops talking holds nothing up. */
    do {
        AUTO_JSON json_t *message = next_message(monitor, 0);
        note(monitor, message);
    } while (strchr(buffer_text(&monitor->unread), '\n'));
    if (monitor->gone)
        watch_close(monitor->loop, watch);
}

bool monitor_open(struct monitor *monitor, struct loop *loop, int fd)
{
    *monitor = (struct monitor){.loop = loop, .watch = {.fd = fd, .ready = events_arrived}};
    watch_set(loop, &monitor->watch, EPOLLIN);
    return monitor_send(monitor, "qmp_capabilities", NULL, -1);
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
    const struct timeval timeout = {.tv_sec = monitor->timeout_ms / 1000};
    AUTO_CLOSE int ours = -1, theirs = -1;
    monitor->migrated = false;
    bool started =
        make_socket_pair(SOCK_STREAM, &ours, &theirs) &&
        setsockopt(ours, SOL_SOCKET, incoming ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout,
                   sizeof timeout) == 0 &&
        monitor_send(monitor, "migrate-set-capabilities",
                     json_pack("{s[{ss sb}{ss sb}]}", "capabilities", "capability", "events",
                               "state", true, "capability", "x-ignore-shared", "state", true),
                     -1) &&
        /* Were they refused, a save would go ahead with all of the memory. */
        (incoming || monitor_await_answers(monitor)) &&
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

void monitor_close(struct monitor *monitor)
{
    if (monitor->loop)
        watch_close(monitor->loop, &monitor->watch);
    buffer_free(&monitor->unread);
}
