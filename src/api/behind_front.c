#include "api/behind_front.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/launcher.h"
#include "api/routes.h"
#include "api/timekeeper.h"
#include "operations/operations.h"
#include "store/orders.h"

enum {
    BUSY_LOOK_MS = 100,
    IDLE_LOOK_MS = 1000,
    FIRST_REQUEST_TIMEOUT_MS = 15 * 1000,
    UNFINISHED_BUILD_KEPT_MS = 60 * 1000, /* after the last request */
    STOP_GRACE_MS = 200,
};

struct task_server {
    struct server server;
    struct server_settings *settings;
    int launcher;
    struct child launcher_process, timekeeper;
    size_t connections;
    uint64_t busy_at;
    bool has_served;
};

static void take_connection(struct task_server *self, int handover)
{
    AUTO_CLOSE int client = -1;
    AUTO_JSON json_t *note = orders_receive_json(handover, &client);
    struct child child;
    struct error ignored;
    self->settings->domain = text_at(note, "domain");
    self->has_served = true;
    if (client >= 0)
        self->connections += server_start_process(&self->server, self->launcher,
                                                  routes_serve_client, client, &child, &ignored);
    self->settings->domain = NULL;
}

static bool reap(struct task_server *self, struct error *error)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0; self->connections--)
        if (pid == self->launcher_process.pid || pid == self->timekeeper.pid)
            return fail(error, "a process of the server was killed");
    return true;
}

static bool is_needed(const struct task_server *self)
{
    AUTO_JSON json_t *sandboxes = ledger_list(LEDGER_SANDBOXES);
    AUTO_JSON json_t *templates = ledger_list(LEDGER_TEMPLATES);
    uint64_t idle_ms = monotonic_ms() - self->busy_at;
    const json_t *template;
    size_t index;
    json_array_foreach (templates, index, template)
        if (text_equal(text_at(template, "status"), "ready") || idle_ms < UNFINISHED_BUILD_KEPT_MS)
            return true;
    return json_array_size(sandboxes) > 0 ||
           (!self->has_served && idle_ms < FIRST_REQUEST_TIMEOUT_MS);
}

static int stop_sandbox(const void *id)
{
    struct error ignored;
    return !operation_stop(id, STOP_GRACE_MS, &ignored);
}

/* All at once, since Nomad does not wait long. Their disks stay, for the operator. */
static void stop_sandboxes(void)
{
    AUTO_JSON json_t *entries = ledger_list(LEDGER_SANDBOXES);
    AUTO_FREE struct child *children = allocate(json_array_size(entries) + 1, sizeof *children);
    const json_t *entry;
    struct error ignored;
    size_t index;
    json_array_foreach (entries, index, entry)
        (void)!child_spawn(&(struct spawn){.argv = (const char *[]){"a stop", NULL},
                                           .run = stop_sandbox,
                                           .context = text_at(entry, "id")},
                           &children[index], &ignored);
    for (index = 0; index < json_array_size(entries); index++)
        child_wait(&children[index]);
}

static bool serve(struct task_server *self, int handover, int lifeline, struct error *error)
{
    for (self->busy_at = monotonic_ms(); reap(self, error);) {
        struct pollfd either[] = {{handover, POLLIN, 0}, {lifeline, POLLIN, 0}};
        if (self->connections > 0) {
            self->busy_at = monotonic_ms();
        } else if (!is_needed(self)) {
            ledger_remove_scope();
            return true;
        }
        poll(either, COUNT_OF(either), self->connections ? BUSY_LOOK_MS : IDLE_LOOK_MS);
        if (either[1].revents)
            return true;
        if (either[0].revents)
            take_connection(self, handover);
    }
    return false;
}

bool api_serve_behind_front(struct server_settings *settings, int handover, int lifeline,
                            struct error *error)
{
    struct task_server self = {
        .server = {.settings = settings, .key = digest_of(FRONTS_WORD, strlen(FRONTS_WORD))},
        .settings = settings};
    AUTO_CLOSE int launcher = self.launcher =
        launcher_start(settings, &self.launcher_process, error);
    random_fill(self.server.upload_key, sizeof self.server.upload_key);
    bool is_well =
        launcher >= 0 &&
        (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 || fail_errno(error, "cannot hide the tokens")) &&
        server_start_process(&self.server, launcher, timekeeper_run, -1, &self.timekeeper, error) &&
        serve(&self, handover, lifeline, error);
    stop_sandboxes();
    return is_well;
}
