#include "operations/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/lock.h"
#include "network/denials.h"
#include "operations/on_node.h"
#include "store/orders.h"
#include "store/quarantine.h"
#include "supervisor/reader.h"

struct client {
    struct session_peer peer;
    int control;
    struct watch notices; /* of denials */
    struct loop *loop;
    json_t *denials; /* by their line */
};

static bool take_notice(struct client *client)
{
    char text[16 * KIB];
    ssize_t length = recv(client->notices.fd, text, sizeof text, MSG_DONTWAIT);
    if (length == 0)
        watch_close(client->loop, &client->notices);
    if (length <= 0)
        return false;
    AUTO_JSON json_t *notice = json_loadb(text, (size_t)length, 0, NULL);
    const char *line = text_at(notice, "line");
    size_t known = json_object_size(client->denials);
    json_t *denial = json_object_get(client->denials, line);
    if (!denial && notice) {
        denial = value_at(notice, "denial");
        json_object_set(client->denials, line, denial);
        if (known < DENIALS_TOLD_MAX)
            notify("%s", line);
        else if (known == DENIALS_TOLD_MAX)
            notify("further denials are only in `bulkhead events`");
    }
    json_object_set_new(denial, "count", json_integer(number_at(denial, "count") + 1));
    return true;
}

static void notice_arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    take_notice(CONTAINER_OF(watch, struct client, notices));
}

static int open_client(struct session_peer *peer, struct session *session, struct error *error)
{
    (void)error;
    struct client *client = CONTAINER_OF(peer, struct client, peer);
    client->loop = &session->loop;
    if (client->notices.fd >= 0)
        watch_set(client->loop, &client->notices, EPOLLIN);
    return take_fd(&client->control);
}

static void close_client(struct session_peer *peer, struct session *session)
{
    struct client *client = CONTAINER_OF(peer, struct client, peer);
    const char *line;
    json_t *denial, *list = json_array();
    client->loop = &session->loop;
    shutdown(client->notices.fd, SHUT_RD); /* so that only what is waiting is left to read */
    while (take_notice(client))
        continue;
    watch_close(client->loop, &client->notices);
    close_fd(&client->control);
    json_object_foreach (client->denials, line, denial)
        json_array_append(list, denial);
    session->outcome->details = json_pack("{so}", "denials", list);
}

static bool check_not_stopped(int socket, struct error *error)
{
    struct ucred peer = {0};
    char path[32];
    AUTO_BUFFER struct buffer status = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    text_format(path, sizeof path, "/proc/%d/status", peer.pid);
    if (!read_file(path, 64 * KIB, &status, error) || !strstr(buffer_text(&status), "State:\tT"))
        return true;
    return fail_as(ERROR_BUSY, error,
                   "the sandbox's supervisor has been stopped; `kill -CONT %d` lets it go on",
                   peer.pid);
}

/* Any answer shows that the supervisor is at work. An older one refuses the order. */
static bool follow_denials(const struct sandbox_entry *entry, int *notices, struct error *error)
{
    struct wait wait = {.what = "the sandbox's supervisor to answer"};
    AUTO_JSON json_t *order = json_pack("{ss}", "order", "follow-denials");
    AUTO_CLOSE int socket = orders_post(entry, order);
    while (socket >= 0 && poll(&(struct pollfd){socket, POLLIN, 0}, 1, WAIT_NOTICE_MS / 2) == 0)
        if (!check_not_stopped(socket, error) || !wait_some_more(&wait, error))
            return false;
    json_decref(orders_await(socket, notices, 0, error));
    return true;
}

static bool run_in_sandbox(struct sandbox_entry *entry, int control, struct session_plan *plan,
                           struct outcome *outcome, struct error *error)
{
    AUTO_JSON json_t *denials = json_object();
    struct client client = {.peer = {open_client, NULL, close_client},
                            .control = control,
                            .notices = {.fd = -1, .ready = notice_arrived},
                            .denials = denials};
    if (!registry_refresh(entry, error) || !follow_denials(entry, &client.notices.fd, error)) {
        close_fd(&client.control);
        return false;
    }
    if (plan->job.kind != JOB_EXEC)
        close_fd(&client.notices.fd);
    session_run(plan, &client.peer, outcome);
    return true;
}

static bool check_takes_jobs(const struct sandbox_entry *entry, struct error *error)
{
    const char *name = registry_name(entry->record);
    if (text_equal(text_at(entry->record, "state"), "unreadable"))
        return fail_as(ERROR_DAMAGED, error, "%s is from a newer Bulkhead; upgrade this one", name);
    return quarantine_check(entry, error) &&
           (!text_equal(text_at(entry->record, "kind"), "gate") ||
            fail_as(ERROR_INVALID, error,
                    "%s is a gate for another VMM, and has no files or commands", name));
}

static int open_disk(const struct sandbox_entry *entry, bool only_reads, struct error *error)
{
    const char *name = registry_name(entry->record);
    if (!only_reads) {
        if (record_is_snapshot(entry->record))
            error_set(error, "%s is a snapshot; `bulkhead run --from %s` starts a clone of it",
                      name, name);
        else if (*text_at(entry->record, "name"))
            error_set(error, "the sandbox %s is not running; `bulkhead start %s` runs it again",
                      name, name);
        else
            error_set(error, "the sandbox %s is not running; `bulkhead ps` shows how it ended",
                      name);
        error->code = ERROR_NOT_RUNNING;
        return -1;
    }
    int disk = openat(entry->directory, DISK_FILE, O_RDONLY | O_CLOEXEC);
    if (disk < 0 && errno == ENOENT)
        error_set(error, "the sandbox %s has ended, and only one with a --name keeps its files",
                  name);
    else if (disk < 0)
        error_set_errno(error, "cannot open the disk in %s", entry->path);
    return disk;
}

/* Between a run that takes jobs and a disk at rest lie a start and a halt, which are waited for. */
bool client_find_way_in(struct sandbox_entry *entry, bool only_reads, int *control, int *disk,
                        struct error *error)
{
    struct wait wait = {.what = "the sandbox to finish starting or ending"};
    if (!check_takes_jobs(entry, error))
        return false;
    do {
        if ((*control = registry_connect(entry, SOCKET_JOBS)) >= 0)
            return true;
        if (registry_is_running(entry->directory))
            continue;
        if ((*disk = open_disk(entry, only_reads, error)) < 0)
            return false;
        if (flock(*disk, LOCK_SH | LOCK_NB) == 0)
            return registry_refresh_at_rest(entry, error);
        close_fd(disk);
    } while (wait_some_more(&wait, error));
    return false;
}

static bool run_job(struct sandbox_entry *entry, struct session_plan *plan, struct outcome *outcome,
                    struct error *error)
{
    AUTO_CLOSE int control = -1, disk = -1;
    if (record_is_on_node(entry->record))
        return on_node_run_job(entry, plan, outcome, error);
    if (!client_find_way_in(entry, plan->only_reads, &control, &disk, error))
        return false;
    if (control >= 0)
        return run_in_sandbox(entry, take_fd(&control), plan, outcome, error);
    reader_run(entry, disk, plan, outcome);
    return true;
}

int client_run_job(struct sandbox_entry *entry, struct session_plan *plan, struct outcome *outcome)
{
    struct error error;
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    if (!plan->results_max)
        plan->results_max = (uint64_t)number_at(entry->record, "disk");
    plan->hides_output = plan->job.kind != JOB_EXEC;
    if (!run_job(entry, plan, outcome, &error))
        outcome_refuse(outcome, &error);
    if (plan->job.kind == JOB_EXEC)
        return outcome_exit_status(outcome);
    /* The caller goes on with the files. */
    json_decref(outcome->details);
    outcome->details = NULL;
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    /* No command ran, so an exit code is only the guest's mischief. */
    bool is_mischief = outcome->kind == OUTCOME_EXITED && outcome->code;
    return is_mischief ? EXIT_OWN_FAILURE : outcome_exit_status(outcome);
}
