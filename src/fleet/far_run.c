#include "fleet/far_run.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fleet/placement.h"
#include "fleet/stand_in.h"

enum {
    REPORT_MAX = 4 * MIB,
    LINE_MAX_SAID = 2 * KIB,
    LINES_MAX = 1000,
    LONGEST_WATCH_PAUSE_MS = 30 * 1000,
};

static struct far_run *run_of(struct session_peer *peer)
{
    return CONTAINER_OF(peer, struct far_run, peer);
}

/* Ends only once the task is lost. The run needs no server, so it sits out their failures. */
static int watch_allocation(const void *context)
{
    const struct far_run *run = context;
    for (uint64_t began = monotonic_ms();;) {
        struct error why;
        nomad_pause(monotonic_ms() - began, LONGEST_WATCH_PAUSE_MS, 0);
        AUTO_JSON json_t *allocation = allocation_read(run->nomad, text_at(run->task, "allocation"),
                                                       text_at(run->task, "namespace"), 0, &why);
        if (allocation && allocation_is_lost(allocation, &why)) {
            say("%s", why.text);
            return 1;
        }
    }
}

static void say_lines(struct far_run *run)
{
    struct buffer *unsaid = &run->unsaid;
    for (;;) {
        const char *line = buffer_text(unsaid), *end = memchr(line, '\n', unsaid->length);
        if (!end && unsaid->length < LINE_MAX_SAID)
            return;
        size_t length = end ? (size_t)(end - line) : unsaid->length;
        size_t prefix = text_starts_with(line, "bulkhead: ") ? strlen("bulkhead: ") : 0;
        if (run->lines_said++ < LINES_MAX)
            say("%.*s", (int)(length - prefix), line + prefix);
        buffer_consume(unsaid, length + (end != NULL));
    }
}

static bool take_messages(struct far_run *run)
{
    ssize_t count = read(run->messages.fd, buffer_reserve(&run->unsaid, 4 * KIB), 4 * KIB);
    if (count == 0)
        watch_close(&run->session->loop, &run->messages);
    run->unsaid.length += (size_t)MAX(count, 0);
    say_lines(run);
    return count > 0;
}

static void messages_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    take_messages(CONTAINER_OF(watch, struct far_run, messages));
}

static int open_run(struct session_peer *peer, struct session *session, struct error *error)
{
    struct far_run *run = run_of(peer);
    AUTO_CLOSE int errors = helper_prepare(&run->watcher, &session->loop, error);
    const struct spawn spawn = {.argv = (const char *[]){"the watch on the task", NULL},
                                .fds = (int[]){-1, -1, errors},
                                .fd_count = 3,
                                .run = watch_allocation,
                                .context = run};
    run->session = session;
    fcntl(session->files_fd, F_SETPIPE_SZ, MIB); /* fewer turns between the processes */
    if (errors < 0 || !child_spawn(&spawn, &run->watcher.child, error) ||
        !helper_watch(&run->watcher, error))
        return -1;
    return take_fd(&run->tunnel.fd);
}

/* The report goes to a file that cannot grow, so the node decides nothing about its size. */
static bool attach_own_streams(struct far_run *run, struct error *error)
{
    struct channel *channel = &run->session->guest.channel;
    int messages;
    run->report_fd = memfd_create("report", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ftruncate(run->report_fd, REPORT_MAX) < 0 ||
        fcntl(run->report_fd, F_ADD_SEALS, F_SEAL_GROW) < 0 ||
        !make_pipe(&run->messages.fd, &messages) || !set_nonblocking(run->messages.fd))
        return fail_errno(error, "cannot make room for the node's messages");
    channel_attach(channel, STREAM_NODES_MESSAGES, STREAM_RECEIVES, messages);
    channel_attach(channel, STREAM_NODES_REPORT, STREAM_RECEIVES,
                   fcntl(run->report_fd, F_DUPFD_CLOEXEC, 0));
    watch_set(&run->session->loop, &run->messages, EPOLLIN);
    return true;
}

static bool check_run(struct session_peer *peer, struct error *error)
{
    struct far_run *run = run_of(peer);
    const struct guest *guest = &run->session->guest;
    if (run->report_fd < 0 && !attach_own_streams(run, error))
        return false;
    run->is_cut = !guest_has_sent_all(guest) && (guest->channel.closed || run->watcher.ended);
    if (!run->is_cut)
        return true;
    if (run->watcher.ended)
        return helper_explain(&run->watcher, "the sandbox is lost", error);
    return fail(error, "the connection to the node %s has ended", text_at(run->task, "node"));
}

static json_t *read_report(int fd)
{
    off_t length = lseek(fd, 0, SEEK_CUR);
    AUTO_FREE char *text = allocate((size_t)MAX(length, 1), 1);
    if (length <= 0 || pread(fd, text, (size_t)length, 0) != length)
        return NULL;
    AUTO_JSON json_t *report = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, NULL);
    return number_at(report, "schema") == JSON_SCHEMA ? json_incref(report) : NULL;
}

static void close_run(struct session_peer *peer, struct session *session)
{
    struct far_run *run = run_of(peer);
    const struct stream *streams = session->guest.channel.streams;
    run->has_started = session->guest.phase >= PHASE_RUNNING;
    run->has_printed = streams[STREAM_STDOUT].has_received || streams[STREAM_STDERR].has_received;
    while (run->messages.fd >= 0 && take_messages(run))
        continue;
    watch_close(&session->loop, &run->messages);
    run->report = read_report(run->report_fd);
    close_fd(&run->report_fd);
    buffer_free(&run->unsaid);
    helper_stop(&run->watcher, 0);
}

void far_run_conduct(struct far_run *run, struct session_plan *plan)
{
    run->peer = (struct session_peer){open_run, check_run, close_run};
    run->messages = (struct watch){.fd = -1, .ready = messages_arrived};
    run->report_fd = -1;
    session_run(plan, &run->peer, &run->outcome);
    tunnel_close(&run->tunnel);
}
