#include "operations/sync.h"

#include "operations/client.h"
#include "wire/tree.h"

enum {
    /* With more, the guest would spend longer on the list than on sending all that it changed. */
    ASKED_BY_NAME_MAX = 64
};

static bool open_sync(const struct review_request *request, struct sync *sync, struct error *error)
{
    struct review *review = &sync->review;
    struct workspace *workspace = &sync->workspace;
    *sync = (struct sync){0};
    if (!review_open(request, review, error))
        return false;
    const char *name = registry_name(review->entry.record);
    if (!record_is_on_node(review->entry.record) && !registry_is_running(review->entry.directory))
        return fail_as(ERROR_NOT_RUNNING, error,
                       "the sandbox %s is not running; `bulkhead start %s` runs it again", name,
                       name);
    workspace->leaves_git_out = true;
    workspace->include_ignored =
        request->include_ignored || flag_at(review->entry.record, "include_ignored");
    workspace->chosen = review->chosen;
    review->chosen = (struct strings){0};
    return workspace_open(workspace, review->workspace, error);
}

static bool find_hosts_changes(struct sync *sync, bool checks_paths, struct error *error)
{
    struct review *review = &sync->review;
    const struct strings *chosen = &sync->workspace.chosen;
    AUTO_MANIFEST struct manifest now = {0};
    if (!review_lock(review, error) || !review_load_baseline(review, error) ||
        !workspace_scan(&sync->workspace, &now, error))
        return false;
    for (size_t i = 0; checks_paths && i < chosen->count; i++)
        if (!text_equal(chosen->items[i], ".") && !manifest_find(&now, chosen->items[i]) &&
            !manifest_find(&review->baseline, chosen->items[i]))
            return fail_as(ERROR_NOT_FOUND, error,
                           "the workspace has no %s, or git ignores it; paths count from its top",
                           chosen->items[i]);
    return sync_find_hosts_changes(&sync->hosts, &review->baseline, &now, review->journal.tree,
                                   chosen, error);
}

static int find_guests_changes(struct sync *sync)
{
    struct review *review = &sync->review;
    const struct manifest *changed = &sync->hosts.after;
    struct error error;
    for (size_t i = 0; changed->count <= ASKED_BY_NAME_MAX && i < changed->count; i++)
        strings_add(&review->chosen, changed->entries[i].path);
    int status = review_fetch(&(struct review_request){0}, review, changed);
    /* A file of the guest's own counts even if git ignores it there. */
    if (status == 0 && !review_find_changes(review, true, &error))
        return review_fail(review, &error);
    return status;
}

static size_t copy_paths(struct strings *to, const struct strings *from)
{
    size_t size = 0;
    for (size_t i = 0; i < from->count; i++) {
        strings_add(to, from->items[i]);
        size += strlen(from->items[i]) + 1;
    }
    return size;
}

static bool prepare_job(struct sync *sync, struct session_plan *session, enum sync_mode mode,
                        struct error *error)
{
    struct workspace *files = &session->workspace;
    struct job *job = &session->job;
    job->kind = JOB_SYNC;
    job->unix_time_ns = mode == SYNC_FORCED ? UINT64_MAX : sync->review.notes.time_ns;
    size_t size = copy_paths(&job->arriving, &sync->plan.arriving) +
                  copy_paths(&job->leaving, &sync->plan.leaving);
    if (size > JOB_MESSAGE_MAX - KIB)
        return fail(error, "too many files have changed for one sync; name some directories");
    /* What git ignores was left out when the paths were chosen. */
    files->include_ignored = files->leaves_git_out = true;
    copy_paths(&files->exactly, &sync->plan.arriving);
    if (files->exactly.count == 0)
        strings_add(&files->exactly, "");
    return workspace_open(files, sync->workspace.path, error) &&
           path_join(files->manifest_path, sync->review.fetch.results.staging.path, TREE_NOTES,
                     error);
}

/* The base follows what was really sent, which may be newer than what was scanned. */
static bool note_sent(struct sync *sync, const char *manifest_path, struct error *error)
{
    AUTO_MANIFEST struct manifest gone = {0}, sent = {0};
    if (!manifest_load(&sent, manifest_path, error))
        return false;
    for (size_t i = 0; i < sync->plan.leaving.count; i++)
        manifest_add(&gone, sync->plan.leaving.items[i], state_without_contents(KIND_ABSENT));
    manifest_update(&gone, &sent, true);
    return journal_note_sync(&sync->review.journal, &gone, error);
}

static int send_changes(struct sync *sync, enum sync_mode mode)
{
    struct review *review = &sync->review;
    struct session_plan session = {0};
    struct error error;
    review->outcome = (struct outcome){0};
    int status = prepare_job(sync, &session, mode, &error)
                     ? client_run_job(&review->entry, &session, &review->outcome)
                     : review_fail(review, &error);
    if (status == 0 && !note_sent(sync, session.workspace.manifest_path, &error))
        status = review_fail(review, &error);
    session_plan_free(&session);
    return status;
}

/* The guest is written first and the base second. After a crash between the two, both sides agree,
 * and the next sync notes that. */
int operation_sync(const struct review_request *request, enum sync_mode mode, struct sync *sync)
{
    struct review *review = &sync->review;
    struct sync_plan *plan = &sync->plan;
    struct error error;
    if (!open_sync(request, sync, &error))
        return review_fail(review, &error);
    if (!find_hosts_changes(sync, mode != SYNC_NOTING, &error))
        return review_fail(review, &error);
    int status = sync->hosts.after.count > 0 ? find_guests_changes(sync) : 0;
    if (status != 0)
        return status;
    sync_plan_make(plan, &sync->hosts, &review->changes, review->report.received, &review->notes,
                   mode == SYNC_FORCED);
    if (plan->agreed.count > 0 && !journal_note_sync(&review->journal, &plan->agreed, &error))
        return review_fail(review, &error);
    if (mode != SYNC_NOTING && plan->arriving.count + plan->leaving.count > 0)
        status = send_changes(sync, mode);
    journal_unlock(&review->journal);
    return status;
}

void sync_close(struct sync *sync)
{
    sync_plan_free(&sync->plan);
    changes_free(&sync->hosts);
    workspace_free(&sync->workspace);
    review_close(&sync->review);
}

bool operation_sync_fingerprint(const struct review_request *request, struct digest *fingerprint,
                                struct error *error)
{
    struct sync sync;
    bool is_taken = open_sync(request, &sync, error) &&
                    workspace_fingerprint(&sync.workspace, fingerprint, error);
    sync_close(&sync);
    return is_taken;
}
