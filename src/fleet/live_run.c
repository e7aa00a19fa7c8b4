/* `fleet run` with a workspace or a name. Nomad only places it; all else goes straight to the task.
 * It is run again elsewhere only while the user has seen nothing of it, and it holds nothing. */
#include <sys/file.h>

#include "base/signals.h"
#include "fleet/far_run.h"
#include "fleet/jobs.h"
#include "fleet/placement.h"
#include "operations/launch.h"
#include "operations/on_node.h"
#include "remote/message.h"

enum {
    ATTEMPTS_MAX = 5,
    CLAIM_TIMEOUT_MS = 60 * 1000,
    EXIT_SIGNAL_BASE = 128,
    TRY_ELSEWHERE = FLEET_FAILED - 1, /* in place of an exit status */
};

struct live_run {
    const json_t *settings;
    struct specification specification; /* only what touches this machine */
    struct key key;
    struct job_placement placement;
    struct sandbox_entry entry; /* if it has a name */
    bool is_kept;
    size_t attempts;
    json_t *result;
};

static bool open_files(struct live_run *live, struct error *error)
{
    struct specification *specification = &live->specification;
    struct session_plan *plan = &specification->plan.session;
    const json_t *settings = live->settings, *wanted = value_at(settings, "out");
    session_plan_free(plan);
    *plan = (struct session_plan){
        .job = {.kind = JOB_MAIN, .has_stdin = flag_at(settings, "has_stdin")},
        .workspace = {.include_ignored = flag_at(settings, "include_ignored"),
                      .trusted_git = json_string_value(value_at(settings, "git_directory"))},
        .leaves_results_staged = true};
    specification->workspace = json_string_value(value_at(settings, "workspace"));
    specification->no_workspace = !specification->workspace;
    specification->out_directory = text_at(settings, "out_directory");
    specification->plan.machine.disk = RESULTS_TREE_MAX;
    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (!results_want(&plan->results, text_in(wanted, i), error))
            return false;
    return launch_open_files(specification, error);
}

static bool take_name(struct live_run *live, struct error *error)
{
    struct workspace *workspace = &live->specification.plan.session.workspace;
    const json_t *request = value_at(live->settings, "request"), *label;
    const char *image = text_at(request, "image");
    size_t index;
    if (!value_at(live->settings, "name"))
        return true;
    json_t *labels = json_object();
    json_array_foreach (value_at(request, "label"), index, label) {
        const char *text = text_of(label), *equals = strchrnul(text, '=');
        json_object_setn_new(labels, text, (size_t)(equals - text),
                             json_string(equals + !!*equals));
    }
    json_t *description = json_pack(
        "{ss so so ss so sb sI}", "name", text_at(live->settings, "name"), "labels", labels,
        "program", json_text_or_null(text_in(value_at(request, "command"), 0)), "image",
        *image ? image : BUILT_IN_IMAGE, "workspace", json_text_or_null(workspace->path),
        "include_ignored", workspace->include_ignored, "disk", (json_int_t)RESULTS_TREE_MAX);
    return on_node_enrol(&live->entry, description, &live->key, error) &&
           path_join(workspace->manifest_path, live->entry.path, MANIFEST_FILE, error);
}

/* Before the node has any of it, so that no crash here leaves a sandbox that nobody can reach. */
static bool keep_entry(struct live_run *live, struct error *error)
{
    if (!live->entry.record)
        return true;
    json_object_set(live->entry.record, "task", live->placement.task);
    live->is_kept = registry_keep(&live->entry, error);
    return live->is_kept && flock(live->entry.directory, LOCK_UN) == 0;
}

/* The node keeps a named sandbox going when we leave, unless we say otherwise. */
static void settle_entry(struct live_run *live, const struct far_run *run)
{
    struct error error;
    const char *name = text_at(live->settings, "name");
    bool is_done = true;
    if (run->is_cut) {
        say("%s is not run again; `bulkhead logs %s` shows whether it goes on or is lost", name,
            name);
    } else if (run->outcome.kind == OUTCOME_EXITED) {
        live->is_kept = !json_is_false(value_at(run->report, "kept"));
    } else if (run->has_started) {
        is_done = on_node_stop(&live->entry, 0, &error);
    } else {
        is_done = on_node_remove(&live->entry, true, &error);
        live->is_kept = !is_done;
    }
    if (!is_done)
        say("%s", error.text);
}

static int conclude(struct live_run *live, const struct far_run *run, struct error *error)
{
    struct results *results = &live->specification.plan.session.results;
    int status = outcome_exit_status(&run->outcome);
    bool has_finished = run->outcome.kind == OUTCOME_EXITED;
    live->result =
        has_finished && run->report ? json_incref(run->report) : outcome_json(&run->outcome);
    json_object_set_new(live->result, "exit_code", json_integer(status));
    if (has_finished && results->wanted.count > 0 && !value_at(live->result, "error") &&
        !results_deliver(results, error)) {
        error_prefix(error, "cannot copy the results out");
        return FLEET_FAILED;
    }
    if (status == 0 && flag_at(live->settings, "detach"))
        print_line("%s", text_at(live->entry.record, "id"));
    return status;
}

static int conduct(struct live_run *live, struct far_run *run, struct error *error)
{
    struct session_plan *plan = &live->specification.plan.session;
    if (!keep_entry(live, error))
        return FLEET_FAILED;
    far_run_conduct(run, plan);
    bool took_input = plan->job.has_stdin && run->has_started;
    if (live->entry.record) {
        settle_entry(live, run);
    } else if (run->is_cut && (run->has_printed || took_input)) {
        say("the job is not run again, since it has already %s",
            run->has_printed ? "printed" : "had your input");
    } else if (run->is_cut) {
        error_set(error, "it had printed nothing");
        return open_files(live, error) ? TRY_ELSEWHERE : FLEET_FAILED;
    }
    return conclude(live, run, error);
}

static int attempt(struct live_run *live, struct error *error)
{
    const json_t *settings = live->settings;
    struct far_run run = {.nomad = live->placement.nomad, .task = live->placement.task};
    json_t *claim =
        json_pack("{ss sO sb sb sb}", "verb", "run", "request", value_at(settings, "request"),
                  "keeps", live->entry.record != NULL, "detach", flag_at(settings, "detach"),
                  "quiet", flag_at(settings, "quiet"));
    AUTO_JSON json_t *answer =
        tunnel_open(&run.tunnel, run.task, &live->key, claim, CLAIM_TIMEOUT_MS, error);
    int status = TRY_ELSEWHERE;
    if (answer && message_check(answer, error))
        status = conduct(live, &run, error);
    else if (answer && error->code != ERROR_QUARANTINED)
        status = FLEET_FAILED;
    tunnel_close(&run.tunnel);
    json_decref(run.report);
    return status;
}

static int place_and_run(struct live_run *live, struct error *error)
{
    struct job_placement *placement = &live->placement;
    for (;;) {
        bool is_placed = placement_next(placement, error);
        int number = signals_next(placement->signals, NULL);
        struct error ignored;
        /* Without the right to stop it, the job ends by itself once nobody connects. */
        if ((number || !is_placed) && placement->job)
            (void)!job_stop(placement->nomad, text_of(placement->job), &ignored);
        if (number || !is_placed)
            return number ? EXIT_SIGNAL_BASE + number : FLEET_FAILED;
        live->attempts++;
        int status = attempt(live, error);
        if (status != TRY_ELSEWHERE)
            return status;
        if (live->attempts == ATTEMPTS_MAX) {
            error_prefix(error, "the job was tried %d times", ATTEMPTS_MAX);
            return FLEET_FAILED;
        }
        say("the job starts again, as attempt %zu: %s", live->attempts + 1, error->text);
    }
}

static int write_result(struct live_run *live, int fd, int status, struct error *error)
{
    const json_t *task = live->placement.task;
    AUTO_BUFFER struct buffer text = {0};
    struct outcome outcome = {.kind = OUTCOME_SIGNALLED, .code = status - EXIT_SIGNAL_BASE};
    if (status == FLEET_FAILED)
        outcome = (struct outcome){.kind = OUTCOME_ERROR, .error = *error};
    AUTO_JSON json_t *result =
        live->result && status != FLEET_FAILED ? json_incref(live->result) : outcome_json(&outcome);
    json_object_set_new(result, "nomad",
                        json_pack("{ss ss ss ss sI}", "job", text_of(live->placement.job),
                                  "allocation", text_at(task, "allocation"), "node",
                                  text_at(task, "node"), "node_id", text_at(task, "node_id"),
                                  "attempts", (json_int_t)live->attempts));
    json_serialise(result, true, &text);
    if (fd < 0 || write_all(fd, buffer_bytes(&text), text.length) || status == FLEET_FAILED)
        return status;
    error_set_errno(error, "cannot write the --result file");
    return FLEET_FAILED;
}

int fleet_run_live(struct nomad *nomad, const json_t *settings, struct error *error)
{
    struct live_run live = {.settings = settings};
    AUTO_CLOSE int result_fd = -1, signals = signals_open(false, error);
    struct error ignored;
    int status = FLEET_FAILED;
    random_fill(&live.key, sizeof live.key);
    live.placement = (struct job_placement){.nomad = nomad,
                                            .parent = text_at(settings, "job"),
                                            .key = &live.key,
                                            .signals = signals,
                                            .wait_ms = (uint64_t)number_at(settings, "wait_ms")};
    if (signals >= 0 &&
        result_open(json_string_value(value_at(settings, "result")), &result_fd, error) &&
        open_files(&live, error) && take_name(&live, error))
        status = place_and_run(&live, error);
    status = write_result(&live, result_fd, status, error);
    if (live.entry.record && live.entry.directory >= 0 && !live.is_kept)
        (void)!registry_remove(&live.entry, &ignored);
    registry_close(&live.entry);
    placement_free(&live.placement);
    specification_free(&live.specification);
    json_decref(live.result);
    return status;
}
