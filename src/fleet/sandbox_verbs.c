/* On a node: what a user may ask of a listening task's one sandbox. No request names another. */
#include <sys/mman.h>
#include <unistd.h>

#include "fleet/listener.h"
#include "fleet/node_options.h"
#include "fleet/request.h"
#include "fleet/stand_in.h"
#include "job/stdio_relays.h"
#include "operations/client.h"
#include "operations/operations.h"
#include "remote/message.h"
#include "remote/splice.h"
#include "store/output_log.h"
#include "supervisor/reader.h"
#include "wire/tree.h"

#define GRACE_MAX_MS (24 * 60 * 60 * 1000)

struct order {
    const struct node_task *task;
    const json_t *request;
};

static bool agree(void)
{
    message_send(USER_FD, json_object());
    return true;
}

static void announce_start(void)
{
    (void)!write_all(CHILD_START_FD, "", 1);
}

static bool describe(const struct order *order, const struct job *job, const char *out_directory,
                     struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    if (!request_read_options(value_at(order->request, "request"), specification, error) ||
        !node_options_apply(order->task->options, FOR_RUN, specification, error))
        return false;
    specification->workspace = NULL;
    specification->no_workspace = !job->has_workspace;
    specification->out_directory = out_directory;
    specification->detach = flag_at(order->request, "detach");
    plan->name = flag_at(order->request, "keeps") ? order->task->name : NULL;
    plan->announce_start = announce_start;
    plan->session.job.has_stdin = job->has_stdin;
    plan->session.workspace.is_packed = true;
    plan->session.workspace.packed_fd = CHILD_WORKSPACE_FD;
    plan->session.results.is_on_the_way = true;
    return plan->name || !specification->detach ||
           fail(error, "only a sandbox with a name can be detached");
}

/* The user keeps the name only if the node has kept the sandbox. */
static void send_report(const struct order *order, const struct outcome *outcome, int result)
{
    AUTO_ENTRY struct sandbox_entry kept = {0};
    AUTO_JSON json_t *report =
        lseek(result, 0, SEEK_SET) == 0 ? json_loadfd(result, 0, NULL) : NULL;
    struct error error;
    bool is_gone =
        !registry_find(&kept, order->task->name, &error) && error.code == ERROR_NOT_FOUND;
    if (!report)
        report = outcome_json(outcome);
    json_object_set_new(report, "kept", json_boolean(!is_gone));
    json_dumpfd(report, CHILD_REPORT_FD, JSON_COMPACT);
}

/* What --out brings is never where Nomad would serve it. */
static int run_sandbox(const struct job *job, const void *context)
{
    const struct order *order = context;
    static struct specification specification;
    AUTO_STAGING struct staging out = {0};
    AUTO_CLOSE int result = memfd_create("result", MFD_CLOEXEC);
    struct outcome outcome = {0};
    struct error error;
    char cache[PATH_MAX];
    stdio_keep_messages_apart(CHILD_MESSAGES_FD);
    if (flag_at(order->request, "quiet"))
        silence_notices();
    bool has_out = job->results.count > 0;
    if ((!has_out || (home_directory(HOME_CACHE, "fleet", cache, &error) &&
                      staging_open(&out, cache, &error))) &&
        describe(order, job, out.path, &specification, &error))
        operation_run(&specification, result, &outcome);
    else
        outcome_refuse(&outcome, &error);
    specification_free(&specification);
    if (*out.path && !tree_pack(out.lock, CHILD_RESULTS_FD, &(struct tree_hooks){0}, &error))
        outcome_refuse(&outcome, &error);
    send_report(order, &outcome, result);
    return outcome_exit_status(&outcome);
}

bool verb_run(const struct node_task *task, const json_t *request, struct error *error)
{
    const struct order order = {task, request};
    if (!listener_claim(error))
        return false;
    agree();
    stand_in_serve(&(struct stand_in_plan){run_sandbox, &order, flag_at(request, "keeps")});
    return true;
}

static void lend_channel(struct loop *loop, int channel, bool has_greeted, void *context)
{
    const struct sandbox_entry *entry = context;
    const json_t *record = entry->record;
    message_send(USER_FD,
                 json_pack("{sb sb sb sb sI}", "has_greeted", has_greeted, "has_layer",
                           record_has_layer(record, entry->directory), "writes_may_be_missing",
                           flag_at(record, "writes_may_be_missing"), "base_in_doubt",
                           flag_at(record, "base_in_doubt"), "doubted_before",
                           (json_int_t)number_at(record, "doubted_before")));
    splice_sockets(loop, USER_FD, channel);
}

/* The user's session speaks to the guest itself, and nothing here reads what they say. */
bool verb_job(const struct node_task *task, const json_t *request, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    AUTO_CLOSE int control = -1, disk = -1;
    struct loop loop;
    if (!registry_find(&entry, task->name, error))
        return false;
    if (!client_find_way_in(&entry, flag_at(request, "only_reads"), &control, &disk, error))
        return error->code == ERROR_NOT_RUNNING &&
               fail_as(ERROR_NOT_RUNNING, error,
                       "it is not running; `bulkhead start` runs it again");
    if (disk >= 0)
        return reader_lend(&entry, disk, lend_channel, &entry, error);
    if (!loop_open(&loop))
        return fail_errno(error, "cannot make an event loop");
    lend_channel(&loop, take_fd(&control), false, &entry);
    return true;
}

static int print_logs(const struct job *job, const void *context)
{
    (void)job;
    const struct order *order = context;
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct error error;
    if (registry_find(&entry, order->task->name, &error) &&
        output_log_print(entry.directory,
                         flag_at(order->request, "follows") ? registry_is_running : NULL, &error))
        return 0;
    say("%s", error.text);
    return EXIT_OWN_FAILURE;
}

bool verb_logs(const struct node_task *task, const json_t *request, struct error *error)
{
    (void)error;
    agree();
    stand_in_serve(&(struct stand_in_plan){print_logs, &(struct order){task, request}, false});
    return true;
}

/* In a process of its own, so that the supervisor inherits none of the task's descriptors. */
static int start_sandbox(const void *context)
{
    const struct order *order = context;
    const json_t *command = value_at(order->request, "command");
    static struct specification specification;
    struct outcome outcome = {0};
    struct error error;
    silence_notices();
    for (size_t i = 0; i < json_array_size(command); i++)
        strings_add(&specification.plan.session.job.argv, text_in(command, i));
    if (node_options_apply(order->task->options, FOR_START, &specification, &error))
        return operation_start(order->task->name, &specification, -1, &outcome);
    say("%s", error.text);
    return EXIT_OWN_FAILURE;
}

bool verb_start(const struct node_task *task, const json_t *request, struct error *error)
{
    const struct spawn spawn = {.argv = (const char *[]){"a start", NULL},
                                .run = start_sandbox,
                                .context = &(struct order){task, request}};
    return child_run(&spawn, NULL, error) && agree();
}

bool verb_stop(const struct node_task *task, const json_t *request, struct error *error)
{
    long grace_ms = MIN(MAX(number_at(request, "grace_ms"), 0), GRACE_MAX_MS);
    return operation_stop(task->name, (uint64_t)grace_ms, error) && agree();
}

bool verb_remove(const struct node_task *task, const json_t *request, struct error *error)
{
    return (operation_remove(task->name, flag_at(request, "force"), error) ||
            error->code == ERROR_NOT_FOUND) &&
           agree();
}
