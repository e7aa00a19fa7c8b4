/* `cp`, in both directions. */
#include <fcntl.h>
#include <sys/stat.h>

#include "operations/client.h"
#include "operations/operations.h"
#include "operations/sync.h"
#include "wire/selection.h"

/* As in cp, DIRECTORY/. means what is in it. */
static bool means_contents(const char *path)
{
    return !*path || text_equal(path, ".") || text_ends_with(path, "/.");
}

static bool place_in_guest(const char *path, char out[PATH_MAX], struct error *error)
{
    char joined[PATH_MAX], clean[PATH_MAX];
    if (!path_join(joined, *path == '/' ? "" : "/workspace", path, error))
        return false;
    return (path_clean(joined, clean) &&
            path_join(out, "/", text_equal(clean, ".") ? "" : clean, error)) ||
           fail(error, "write the sandbox's path %s without ..", path);
}

static bool prepare_in(struct session_plan *plan, const struct copy_request *request,
                       struct error *error)
{
    const char *source = request->host_path, *destination = request->guest_path;
    struct workspace *files = &plan->workspace;
    char resolved[PATH_MAX];
    struct stat status;
    if (!realpath(source, resolved) || stat(resolved, &status) < 0)
        return fail_errno(error, "cannot read %s", source);
    if (S_ISDIR(status.st_mode) && !workspace_open(files, resolved, error))
        return false;
    memcpy(files->path, resolved, PATH_MAX);
    if (!means_contents(source)) {
        text_format(files->only, sizeof files->only, "%s", path_last(resolved));
        path_to_parent(files->path);
        if (!text_ends_with(destination, "/"))
            plan->job.placement = request->as_contents ? PLACE_AS_CONTENTS : PLACE_AS_NAMED;
    }
    if (request->as_contents && plan->job.placement != PLACE_AS_CONTENTS)
        return fail_as(ERROR_INVALID, error, "%s is a directory", destination);
    plan->job.kind = JOB_COPY_IN;
    files->include_ignored = true;
    return place_in_guest(destination, plan->job.place, error);
}

static bool prepare_out(struct session_plan *plan, const struct copy_request *request,
                        struct error *error)
{
    const char *source = request->guest_path, *destination = request->host_path;
    struct results *results = &plan->results;
    char directory[PATH_MAX];
    struct stat status;
    if (!place_in_guest(source, plan->job.place, error))
        return false;
    bool whole = means_contents(source) || text_equal(plan->job.place, "/");
    if (!results_want(results, whole ? "." : path_last(plan->job.place), error))
        return false;
    if (!whole)
        path_to_parent(plan->job.place);
    plan->job.kind = JOB_COPY_OUT;
    plan->only_reads = true;
    plan->results_max = request->size_max;
    results->must_exist = true;
    text_format(directory, sizeof directory, "%s", destination);
    if (!whole && !text_ends_with(destination, "/") &&
        (stat(destination, &status) < 0 || !S_ISDIR(status.st_mode))) {
        text_format(results->rename_to, sizeof results->rename_to, "%s", path_last(destination));
        path_to_parent(directory);
    }
    if (has_git_component(destination))
        return fail(error, "%s lies in a .git directory, where git would run what it names",
                    destination);
    return results_open(results, *directory ? directory : ".", error);
}

static void warn_of_whole_project(const struct session_plan *plan, const char *source,
                                  const char *name)
{
    AUTO_CLOSE int directory = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (path_within(plan->job.place, "/workspace") &&
        (may_exist(directory, ".git") || may_exist(directory, ".gitignore")))
        notify("`cp` also sends what git ignores, and overwrites the sandbox's .git and edits; "
               "`bulkhead sync %s` brings only your edits",
               name);
}

/* A file that the user has copied in by hand is no change of the guest's. The copy has been made,
 * so a failure here is told of and nothing more. */
static void move_base(const struct sandbox_entry *entry, const struct copy_request *request)
{
    char workspace[PATH_MAX], source[PATH_MAX];
    struct sync sync;
    record_workspace(entry->record, workspace);
    if (!*workspace || !*text_at(entry->record, "name") || !realpath(request->host_path, source) ||
        !path_within(source, workspace) || has_git_component(source + strlen(workspace)))
        return;
    char *path = text_equal(source, workspace) ? NULL : source + strlen(workspace) + 1;
    const struct review_request chosen = {.sandbox = text_at(entry->record, "id"),
                                          .paths = (char *[]){path, NULL}};
    operation_sync(&chosen, SYNC_NOTING, &sync);
    sync_close(&sync);
}

static int copy(const struct copy_request *request, bool is_inward, struct outcome *outcome)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct session_plan plan = {0};
    struct error error;
    int status = EXIT_OWN_FAILURE;
    if (registry_find_with_fleet(&entry, request->sandbox, &error) &&
        (is_inward ? prepare_in(&plan, request, &error) : prepare_out(&plan, request, &error))) {
        if (is_inward)
            warn_of_whole_project(&plan, request->host_path, registry_name(entry.record));
        status = client_run_job(&entry, &plan, outcome);
    } else {
        outcome_refuse(outcome, &error);
    }
    if (status == 0 && is_inward && path_within(plan.job.place, "/workspace"))
        move_base(&entry, request);
    if (status == 0 && !is_inward && flag_at(entry.record, "writes_may_be_missing"))
        notify(WRITES_MAY_BE_MISSING, registry_name(entry.record));
    session_plan_free(&plan);
    return status;
}

int operation_copy_in(const struct copy_request *request, struct outcome *outcome)
{
    return copy(request, true, outcome);
}

int operation_copy_out(const struct copy_request *request, struct outcome *outcome)
{
    int status = copy(request, false, outcome);
    /* A full disk ends a run just when its files are wanted most. */
    if (outcome->kind != OUTCOME_ERROR || outcome->error.code != ERROR_NOT_RUNNING)
        return status;
    notify("reading its disk instead");
    *outcome = (struct outcome){0};
    return copy(request, false, outcome);
}
