#include "api/launcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "operations/operations.h"
#include "operations/option_values.h"

#define REQUEST_MAX (64 * MIB)

struct launching {
    struct specification *given;
    json_t *request;
    struct outcome *outcome; /* shared with the parent */
};

/* Only what is named here reaches a sandbox, and nothing of the client's is read as an option. */
static void describe_new(const struct specification *given, const json_t *request,
                         struct specification *new, struct error *error)
{
    struct sandbox_plan *plan = &new->plan;
    const char *name;
    const json_t *value;
    plan->name = text_at(request, "name");
    plan->narrowing = json_incref(value_at(request, "narrowing"));
    plan->labels = json_copy(given->plan.labels);
    INVARIANT(add_label(&plan->labels, "api=e2b", error));
    write_strings(&given->plan.session.job.env, &plan->session.job.env);
    json_object_foreach (value_at(request, "env"), name, value) {
        AUTO_JSON json_t *assignment = json_sprintf("%s=%s", name, text_of(value));
        env_set(&plan->session.job.env, text_of(assignment));
    }
    new->detach = true;
    if (value_at(request, "snapshot")) {
        new->snapshot_name = text_at(request, "snapshot");
        plan->is_unshared = given->plan.is_unshared;
        return;
    }
    plan->image_name = text_at(request, "image");
    plan->kernel_choice = given->plan.kernel_choice;
    plan->machine.cpus = (unsigned)number_at(request, "cpus");
    plan->machine.memory = (uint64_t)number_at(request, "memory");
    plan->machine.disk = given->plan.machine.disk;
    plan->session.job.grants_sudo = new->no_workspace = true;
}

/* Whatever a sandbox was made with, each run has the operator's rules and secrets of today. */
static int launch(const void *context)
{
    static struct specification new = {.has_own_access = true};
    const struct launching *launching = context;
    const json_t *request = launching->request;
    struct error ignored;
    struct outcome own = {0}; /* of which the supervisor gets a copy */
    silence_notices();
    new.plan.access = launching->given->plan.access;
    new.plan.machine.accelerator = launching->given->plan.machine.accelerator;
    /* Only the job of a fleet can set these two. */
    new.plan.session.timeout_ms = launching->given->plan.session.timeout_ms;
    new.plan.max_flows = launching->given->plan.max_flows;
    secrets_renew_placeholders(&new.plan.access.secrets);
    if (value_at(request, "narrowing")) {
        describe_new(launching->given, request, &new, &ignored);
        operation_run(&new, -1, &own);
    } else {
        operation_start(text_at(request, "name"), &new, -1, &own);
    }
    *launching->outcome = own;
    return 0;
}

/* The operation has a process of its own, so that no supervisor inherits the caller's socket. */
static int serve_caller(const void *given)
{
    AUTO_BUFFER struct buffer text = {0};
    struct child child;
    struct launching launching = {.given = (struct specification *)given};
    struct outcome *outcome = launching.outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct spawn spawn = {
        .argv = (const char *[]){"a start", NULL}, .run = launch, .context = &launching};
    if (outcome == MAP_FAILED || !read_to_end(STDIN_FILENO, REQUEST_MAX, &text) ||
        !(launching.request = json_loadb(buffer_text(&text), text.length, 0, NULL)))
        return 1;
    if (child_spawn(&spawn, &child, &outcome->error))
        child_wait(&child);
    return !write_all(STDIN_FILENO, outcome, sizeof *outcome);
}

static int take_callers(const void *given)
{
    for (signal(SIGCHLD, SIG_IGN);;) {
        struct passed_fds caller = {0};
        struct child child;
        struct error ignored;
        char byte;
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
        if (receive_with_fds(STDIN_FILENO, &byte, 1, &caller) == 0)
            return 0;
        const struct spawn spawn = {.argv = (const char *[]){"a start", NULL},
                                    .fds = caller.fds,
                                    .fd_count = caller.count,
                                    .run = serve_caller,
                                    .context = given};
        (void)!child_spawn(&spawn, &child, &ignored);
        passed_fds_close(&caller);
    }
}

int launcher_start(struct server_settings *settings, struct child *process, struct error *error)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!make_socket_pair(SOCK_SEQPACKET, &ours, &theirs)) {
        error_set_errno(error, "cannot make a socket pair");
        return -1;
    }
    const struct spawn spawn = {.argv = (const char *[]){"the launcher", NULL},
                                .fds = &theirs,
                                .fd_count = 1,
                                .run = take_callers,
                                .context = &settings->specification};
    bool has_started = child_spawn(&spawn, process, error);
    secrets_wipe_values(&settings->specification.plan.access.secrets);
    return has_started ? take_fd(&ours) : -1;
}

bool launcher_launch(json_t *request, struct error *error)
{
    AUTO_JSON json_t *owned = request;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int ours = -1, theirs = -1;
    struct outcome outcome;
    json_serialise(owned, false, &text);
    if (!make_socket_pair(SOCK_STREAM, &ours, &theirs))
        return fail_errno(error, "cannot make a socket pair");
    while (!send_with_fd(LAUNCHER_FD, "", 1, theirs))
        if (errno != EAGAIN || poll(&(struct pollfd){LAUNCHER_FD, POLLOUT, 0}, 1, -1) < 0)
            return fail_errno(error, "cannot reach the server's launcher");
    close_fd(&theirs);
    if (!write_all(ours, buffer_bytes(&text), text.length) || shutdown(ours, SHUT_WR) < 0 ||
        read_fully(ours, &outcome, sizeof outcome) != sizeof outcome)
        return fail(error, "the sandbox's start was cut short");
    if (outcome.kind == OUTCOME_DETACHED)
        return true;
    *error = outcome.error;
    return error->text[0] ? false : fail(error, "the sandbox ended as it started");
}
