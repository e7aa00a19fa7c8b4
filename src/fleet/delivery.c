#include "fleet/delivery.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/terminal_filter.h"
#include "base/units.h"
#include "fleet/jobs.h"
#include "fleet/nodes.h"

enum {
    BLOCK_SIZE = 64 * KIB,
    STATUS_MAX = 255
};

bool delivery_open(struct delivery *delivery, const json_t *settings, struct error *error)
{
    const char *path = text_at(settings, "result");
    const json_t *wanted = value_at(settings, "out");
    *delivery = (struct delivery){.settings = settings, .result_fd = -1};
    if (*path && (delivery->result_fd =
                      open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666)) < 0)
        return fail_errno(error, "--result: cannot write %s", path);
    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (!results_want(&delivery->results, text_in(wanted, i), error))
            return false;
    return !json_array_size(wanted) ||
           results_open(&delivery->results, text_at(settings, "out_directory"), error);
}

void delivery_close(struct delivery *delivery)
{
    results_free(&delivery->results);
    if (delivery->settings)
        close_fd(&delivery->result_fd);
}

static json_int_t declared_size(const json_t *result, const char *name)
{
    return json_integer_value(json_object_get(value_at(result, "files"), name));
}

static bool is_within(const json_t *result, const char *name, uint64_t limit, struct error *error)
{
    return declared_size(result, name) <= (json_int_t)limit ||
           fail(error, "the job's %s has more than %s; fetch it with `nomad alloc fs`", name,
                format_size(limit).text);
}

/* Into a file without a name, so that nothing is passed on until all of it is here. */
static int download(struct nomad *nomad, const json_t *allocation, const json_t *result,
                    const char *name, struct error *error)
{
    char path[PATH_MAX];
    json_int_t size = declared_size(result, name);
    struct nomad_call call = allocation_file(allocation, name);
    if (!home_directory(HOME_CACHE, "fleet", path, error) ||
        !path_join(path, path, "XXXXXX", error))
        return -1;
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0) {
        error_set_errno(error, "cannot write %s", path);
        return -1;
    }
    if (size > 0 && !nomad_download(nomad, &call, fd, (uint64_t)size, error))
        return -1;
    if (lseek(fd, 0, SEEK_CUR) == size && lseek(fd, 0, SEEK_SET) == 0)
        return take_fd(&fd);
    error_set(error, "only a part of %s arrived", name);
    return -1;
}

static bool pass_on(int from, int to, struct error *error)
{
    static uint8_t bytes[BLOCK_SIZE], filtered[3 * (BLOCK_SIZE + TERMINAL_HELD_MAX)];
    struct terminal_filter filter = {0};
    bool is_terminal = isatty(to);
    for (ssize_t count; (count = read(from, bytes, sizeof bytes)) != 0;)
        if (count < 0 ||
            !write_all(to, is_terminal ? filtered : bytes,
                       is_terminal ? terminal_filter(&filter, bytes, (size_t)count, filtered)
                                   : (size_t)count))
            return fail_errno(error, "cannot write the output");
    return true;
}

static bool unpack(struct results *results, int tree, struct error *error)
{
    AUTO_CLOSE int errors = -1, their_errors = -1;
    struct child child = {0};
    if (!make_pipe(&errors, &their_errors))
        return fail_errno(error, "cannot make a pipe");
    if (!results_start_unpacking(results, RESULTS_TREE_MAX, tree, their_errors, &child, error))
        return false;
    close_fd(&their_errors);
    return (child_finish(&child, -1, NULL, errors, error) && results_deliver(results, error)) ||
           fail(error, "cannot bring back the results: %s", error->text);
}

static bool bring_files(struct delivery *delivery, struct nomad *nomad, const json_t *allocation,
                        const json_t *result, struct error *error)
{
    static const char *const names[] = {[STDOUT_FILENO] = "stdout", [STDERR_FILENO] = "stderr"};
    bool has_tree = delivery->results.wanted.count &&
                    json_object_get(value_at(result, "files"), RESULTS_TREE_FILE);
    AUTO_CLOSE int output = -1, errors = -1, tree = -1;
    if (!is_within(result, names[STDOUT_FILENO], STREAM_MAX, error) ||
        !is_within(result, names[STDERR_FILENO], STREAM_MAX, error) ||
        (has_tree && !is_within(result, RESULTS_TREE_FILE, RESULTS_TREE_MAX, error)))
        return false;
    if ((output = download(nomad, allocation, result, names[STDOUT_FILENO], error)) < 0 ||
        (errors = download(nomad, allocation, result, names[STDERR_FILENO], error)) < 0 ||
        (has_tree && (tree = download(nomad, allocation, result, RESULTS_TREE_FILE, error)) < 0))
        return fail(error, "%s; `bulkhead fleet result %s` tries again", error->text,
                    text_at(allocation, "JobID"));
    if (!pass_on(output, STDOUT_FILENO, error) || !pass_on(errors, STDERR_FILENO, error))
        return false;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        long dropped = number_at(value_at(result, "output_dropped"), names[stream]);
        if (dropped > 0)
            say("the last %s of %s were not kept; write large output to a file, for --out",
                format_size((uint64_t)dropped).text, names[stream]);
    }
    /* A request that was refused never reached `run`, which would have said why. */
    if (!value_at(result, "timings") && *text_at(result, "error"))
        say("%s", text_at(result, "error"));
    return !has_tree || unpack(&delivery->results, tree, error);
}

static bool write_result(const struct delivery *delivery, json_t *result, const json_t *allocation,
                         size_t attempts, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    json_object_del(result, "files");
    json_object_set_new(result, "nomad",
                        json_pack("{ss ss ss ss sI}", "job", text_at(allocation, "JobID"),
                                  "allocation", text_at(allocation, "ID"), "node",
                                  text_at(allocation, "NodeName"), "node_id",
                                  text_at(allocation, "NodeID"), "attempts", (json_int_t)attempts));
    json_serialise(result, true, &text);
    return delivery->result_fd < 0 ||
           write_all(delivery->result_fd, buffer_bytes(&text), text.length) ||
           fail_errno(error, "cannot write the --result file");
}

int delivery_fetch(struct delivery *delivery, struct nomad *nomad, const json_t *allocation,
                   size_t attempts, struct error *error)
{
    const char *job = text_at(allocation, "JobID"), *node = text_at(allocation, "NodeName");
    struct nomad_call call = allocation_file(allocation, RESULT_FILE);
    AUTO_JSON json_t *result = nomad_ask(nomad, &call, error);
    bool is_absent = !result && strstr(error->text, "no such file");
    if (is_absent && !text_equal(text_at(allocation, "DesiredStatus"), "run"))
        error_set(error, "the job %s was stopped on %s before its command ended", job, node);
    else if (is_absent)
        error_set(error, "the job %s left no result on %s (%s); see `nomad alloc logs -stderr %s`",
                  job, node, allocation_last_failure(allocation), text_at(allocation, "ID"));
    else if (!result)
        error_set(error, "cannot fetch the result of %s from %s: %s", job, node, error->text);
    if (!result)
        return FLEET_FAILED;
    long status = number_at(result, "exit_code");
    if (number_at(result, "schema") != JSON_SCHEMA ||
        !json_is_integer(value_at(result, "exit_code")) || status < 0 || status > STATUS_MAX) {
        error_set(error, "the result on %s is damaged, or from a newer Bulkhead", node);
        return FLEET_FAILED;
    }
    if (attempts > 1)
        notify("the job was started %zu times; this is the result from %s", attempts, node);
    return bring_files(delivery, nomad, allocation, result, error) &&
                   write_result(delivery, result, allocation, attempts, error)
               ? (int)status
               : FLEET_FAILED;
}
