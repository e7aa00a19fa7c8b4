#include "operations/review.h"

#include "operations/client.h"
#include "workspace/git.h"
#include "workspace/hazards.h"
#include "workspace/repository.h"

bool review_open(const struct review_request *request, struct review *review, struct error *error)
{
    struct results *results = &review->fetch.results;
    *review = (struct review){.journal = {.lock = -1, .tree = -1}};
    review->report = (struct change_report){&review->changes, -1, -1, false};
    if (!registry_find_with_fleet(&review->entry, request->sandbox, error))
        return false;
    record_workspace(review->entry.record, review->workspace);
    if (!*review->workspace || !*text_at(review->entry.record, "name"))
        return fail_as(ERROR_INVALID, error,
                       "only a sandbox with a --name and a workspace knows what it was given; "
                       "use `bulkhead cp`");
    for (char *const *path = request->paths; path && *path; path++)
        if (!results_want(results, *path, error))
            return false;
    review->chosen = results->wanted;
    results->wanted = (struct strings){0};
    return true;
}

bool review_lock(struct review *review, struct error *error)
{
    if (!journal_open(&review->journal, review->entry.path, review->workspace, error))
        return false;
    review->report.host = review->journal.tree;
    return true;
}

int review_fail(struct review *review, const struct error *error)
{
    outcome_refuse(&review->outcome, error);
    return EXIT_OWN_FAILURE;
}

bool review_load_baseline(struct review *review, struct error *error)
{
    char path[PATH_MAX];
    if (!path_join(path, review->entry.path, MANIFEST_FILE, error) ||
        (review->given.count == 0 && !manifest_load(&review->given, path, error)))
        return false;
    manifest_free(&review->baseline);
    for (size_t i = 0; i < review->given.count; i++)
        manifest_add(&review->baseline, review->given.entries[i].path,
                     review->given.entries[i].state);
    return journal_update_baseline(&review->journal, &review->baseline, error);
}

/* The guest sees in its layer what it was given first, and is told of the rest. If that is too much
 * to tell, it sends what git ignores too. */
static void choose_what_to_skip(struct review *review, const struct manifest *also)
{
    struct job *job = &review->fetch.job;
    bool has_layer = record_has_layer(review->entry.record, review->entry.directory);
    AUTO_BUFFER struct buffer global_ignores = {0};
    size_t size = 0;
    for (size_t i = 0; i < review->baseline.count; i++)
        if (!has_layer || !manifest_find(&review->given, review->baseline.entries[i].path))
            strings_add(&job->known, review->baseline.entries[i].path);
    for (size_t i = 0; also && i < also->count; i++)
        strings_add(&job->known, also->entries[i].path);
    for (size_t i = 0; i < job->known.count; i++)
        size += strlen(job->known.items[i]) + 1;
    strings_sort(&job->known);
    job->skips_ignored = size <= JOB_MESSAGE_MAX / 2;
    if (!job->skips_ignored)
        strings_free(&job->known);
    if (git_read_global_ignores(&global_ignores))
        strings_add(&job->global_ignores, buffer_text(&global_ignores));
}

int review_fetch(const struct review_request *request, struct review *review,
                 const struct manifest *also)
{
    struct results *results = &review->fetch.results;
    struct error error;
    for (size_t i = 0; i < review->chosen.count; i++)
        strings_add(&results->wanted, review->chosen.items[i]);
    if (results->wanted.count == 0)
        strings_add(&results->wanted, ".");
    if (!request->include_ignored)
        choose_what_to_skip(review, also);
    review->fetch.job.kind = JOB_CHANGES;
    review->fetch.leaves_results_staged = review->fetch.only_reads = true;
    if (!staging_open(&results->staging, review->entry.path, &error))
        return review_fail(review, &error);
    review->report.received = results->staging.lock;
    int status = client_run_job(&review->entry, &review->fetch, &review->outcome);
    if (status == 0 && !notes_take(&review->notes, results->staging.lock, &error))
        return review_fail(review, &error);
    return status;
}

static bool check_chosen_paths(const struct review *review, struct error *error)
{
    for (size_t i = 0; i < review->chosen.count; i++) {
        const char *path = review->chosen.items[i];
        struct file_state there;
        if (!manifest_find(&review->baseline, path) && !list_covers(&review->notes.skipped, path) &&
            state_read(review->report.received, path, &there, error) && there.kind == KIND_ABSENT)
            return fail_as(ERROR_NOT_FOUND, error,
                           "%s is in neither tree; paths count from the top of the workspace",
                           path);
    }
    return true;
}

static void find_doubts(struct review *review)
{
    const json_t *record = review->entry.record;
    size_t count = doubts_find(&review->changes, record_doubt(record), review->report.host,
                               review->report.received);
    if (flag_at(record, "writes_may_be_missing"))
        say(WRITES_MAY_BE_MISSING, registry_name(record));
    else if (count > 0)
        say("an earlier run of %s did not end cleanly, so writes may be missing",
            registry_name(record));
}

bool review_find_changes(struct review *review, bool include_ignored, struct error *error)
{
    char own_git[PATH_MAX];
    find_own_git_directory(review->workspace, own_git);
    const struct comparison comparison = {.given = &review->given,
                                          .baseline = &review->baseline,
                                          .received = review->fetch.results.staging.path,
                                          .notes = &review->notes,
                                          .wanted = &review->fetch.results.wanted,
                                          .own_git = own_git,
                                          .include_ignored = include_ignored};
    return changes_find(&review->changes, &comparison, error);
}

bool review_compare(const struct review_request *request, struct review *review,
                    struct error *error)
{
    if (!review_find_changes(review, request->include_ignored, error) ||
        !check_chosen_paths(review, error))
        return false;
    if (review->changes.ignored)
        notify("left out %zu new file(s) that git ignores; --include-ignored adds them",
               review->changes.ignored);
    find_doubts(review);
    return true;
}

bool review_find_hazards(struct review *review, struct error *error)
{
    return hazards_find(&review->changes, &review->baseline, review->workspace,
                        review->report.received, error);
}

void review_close(struct review *review)
{
    strings_free(&review->chosen);
    strings_free(&review->held_back);
    manifest_free(&review->given);
    manifest_free(&review->baseline);
    notes_free(&review->notes);
    changes_free(&review->changes);
    journal_close(&review->journal);
    session_plan_free(&review->fetch);
    registry_close(&review->entry);
}
