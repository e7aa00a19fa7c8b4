/* On a node: runs one request in a sandbox, and leaves what came of it where Nomad serves it.
 * Failing makes Nomad try another node, so it fails only where the node is to blame. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/process.h"
#include "base/signals.h"
#include "fleet/listener.h"
#include "fleet/node_options.h"
#include "fleet/request.h"
#include "operations/operations.h"
#include "store/quarantine.h"
#include "wire/tree.h"

#define RUN_RESULT_FILE "run.json"
#define OUT_DIRECTORY "out"

struct capture {
    const char *name;
    int from, to;
    uint64_t kept, dropped;
};

struct task {
    json_t *request;
    struct specification specification;
    struct strings node_options; /* the operator's, as they were typed */
    struct capture streams[2];
    struct child child;
    bool was_stopped;
};

/* In a process of its own, whose output is the task's to keep. */
static int run_sandbox(const void *context)
{
    struct task task = *(const struct task *)context;
    struct outcome outcome = {0};
    struct error error;
    int result_fd;
    if (!result_open(RUN_RESULT_FILE, &result_fd, &error) ||
        !node_options_apply(&task.node_options, FOR_RUN, &task.specification, &error)) {
        outcome_refuse(&outcome, &error);
        return result_write(result_fd, &outcome);
    }
    task.specification.no_workspace = true;
    task.specification.out_directory = OUT_DIRECTORY;
    int status = operation_run(&task.specification, result_fd, &outcome);
    specification_free(&task.specification);
    return status;
}

static int create(const char *name)
{
    return open(name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static bool start(struct task *task, struct error *error)
{
    const char *text = text_at(task->request, "input");
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC), output = -1, errors = -1;
    int *ends[] = {&output, &errors};
    if (!write_all(input, text, strlen(text)) || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot hold the input");
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if ((task->streams[i].to = create(task->streams[i].name)) < 0 ||
            !make_pipe(&task->streams[i].from, ends[i]))
            return fail_errno(error, "cannot write %s", task->streams[i].name);
    const struct spawn spawn = {.argv = (const char *[]){"the sandbox", NULL},
                                .fds = (int[]){input, output, errors},
                                .fd_count = 3,
                                .run = run_sandbox,
                                .context = task};
    return child_spawn(&spawn, &task->child, error);
}

static bool keep_some(struct capture *stream, struct error *error)
{
    uint8_t bytes[64 * KIB];
    ssize_t count = read(stream->from, bytes, sizeof bytes);
    if (count <= 0) {
        close_fd(&stream->from);
        return true;
    }
    size_t kept = MIN((size_t)count, STREAM_MAX - stream->kept);
    stream->kept += kept;
    stream->dropped += (size_t)count - kept;
    return write_all(stream->to, bytes, kept) || fail_errno(error, "cannot write %s", stream->name);
}

static bool follow(struct task *task, int signals, struct error *error)
{
    struct capture *streams = task->streams;
    while (streams[0].from >= 0 || streams[1].from >= 0) {
        struct pollfd sources[] = {
            {streams[0].from, POLLIN, 0}, {streams[1].from, POLLIN, 0}, {signals, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), -1);
        for (size_t i = 0; i < COUNT_OF(task->streams); i++)
            if (sources[i].revents && !keep_some(&streams[i], error))
                return false;
        if (signals_next(signals, NULL)) {
            task->was_stopped = true;
            kill(task->child.pid, SIGNAL_END_NOW);
        }
    }
    child_wait(&task->child);
    return true;
}

static bool pack_results(json_t *sizes, struct error *error)
{
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, OUT_DIRECTORY);
    if (directory < 0)
        return true;
    AUTO_CLOSE int fd = create(RESULTS_TREE_FILE);
    if (!tree_pack(directory, fd, &(struct tree_hooks){0}, error))
        return false;
    json_object_set_new(sizes, RESULTS_TREE_FILE, json_integer(lseek(fd, 0, SEEK_CUR)));
    return true;
}

/* The result comes last, so that whoever finds it finds the rest complete. */
static bool deliver(const struct task *task, json_t *result, struct error *error)
{
    json_t *sizes = json_object(), *dropped = json_object();
    json_object_update_new(result, json_pack("{so so}", "files", sizes, "output_dropped", dropped));
    for (size_t i = 0; i < COUNT_OF(task->streams); i++) {
        const struct capture *stream = &task->streams[i];
        json_object_set_new(sizes, stream->name, json_integer((json_int_t)stream->kept));
        json_object_set_new(dropped, stream->name, json_integer((json_int_t)stream->dropped));
    }
    return pack_results(sizes, error) && json_replace_file(RESULT_FILE, result, error);
}

static int conclude(const struct task *task, struct error *error)
{
    AUTO_JSON json_t *result = json_load_file(RUN_RESULT_FILE, 0, NULL);
    if (task->was_stopped || !result) {
        error_set(error, task->was_stopped ? "the task was stopped before its command ended"
                                           : "the sandbox's supervisor ended without a result");
        return FLEET_FAILED;
    }
    if (!deliver(task, result, error))
        return FLEET_FAILED;
    /* A guest that got itself quarantined is not given another node to try. */
    const char *outcome = text_at(result, "outcome");
    bool began = json_is_integer(value_at(result, "timings.start_ms"));
    bool is_cut_short = text_equal(outcome, "error") || text_equal(outcome, "quarantined");
    return (is_cut_short && quarantine_host_is_marked()) || (text_equal(outcome, "error") && !began)
               ? EXIT_TRY_ELSEWHERE
               : 0;
}

/* No other node would make more of it. */
static int refuse(const struct task *task, struct error *error)
{
    AUTO_JSON json_t *result =
        json_pack("{si ss si so}", "schema", JSON_SCHEMA, "outcome", "error", "exit_code",
                  EXIT_OWN_FAILURE, "error", json_text(error->text));
    say("%s", error->text);
    return deliver(task, result, error) ? 0 : FLEET_FAILED;
}

int fleet_task(struct nomad *nomad, const json_t *settings, struct error *error)
{
    (void)nomad;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int signals = signals_open(false, error);
    if (signals < 0 || !read_file(text_at(settings, "request"), REQUEST_MAX, &text, error) ||
        (chdir(text_at(settings, "directory")) < 0 &&
         !fail_errno(error, "cannot enter %s", text_at(settings, "directory"))))
        return FLEET_FAILED;
    struct task task = {.request = json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, NULL),
                        .streams = {{"stdout", -1, -1, 0, 0}, {"stderr", -1, -1, 0, 0}}};
    int status = FLEET_FAILED;
    const json_t *rest = value_at(settings, "rest");
    for (size_t i = 0; i < json_array_size(rest); i++)
        strings_add(&task.node_options, text_in(rest, i));
    if (value_at(task.request, "listen_for"))
        status = listener_run(text_at(task.request, "listen_for"), &task.node_options, error);
    else if (!request_read(task.request, &task.specification, error))
        status = refuse(&task, error);
    else if (start(&task, error) && follow(&task, signals, error))
        status = conclude(&task, error);
    json_decref(task.request);
    specification_free(&task.specification);
    strings_free(&task.node_options);
    return status;
}
