#include <sys/stat.h>

#include "cli/sandbox_commands.h"
#include "supervisor/transfer.h"
#include "wire/selection.h"

static const struct option_spec options[] = {
    {"max-size", 0, "SIZE", set_size, offsetof(struct session_plan, results_max),
     "copy out no more (default: its --disk)"},
    {"contents", 0, NULL, set_flag, offsetof(struct session_plan, job.only_contents),
     "in: the destination is that file, and keeps its mode"},
    {"quiet", 'q', NULL, set_quiet, 0, "print no warnings, only failures"},
    {0},
};

/* The colon of NAME:PATH, or NULL for a path of the host's. */
static char *find_colon(char *operand)
{
    char *mark = operand + strcspn(operand, ":/");
    return *mark == ':' && mark > operand ? mark : NULL;
}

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

static bool prepare_in(struct session_plan *plan, const char *source, const char *destination,
                       struct error *error)
{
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
        plan->job.may_rename = !text_ends_with(destination, "/");
    }
    plan->job.has_files = plan->hides_output = files->include_ignored = true;
    return place_in_guest(destination, plan->job.place, error);
}

static bool prepare_out(struct session_plan *plan, const char *source, const char *destination,
                        struct error *error)
{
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

static int copy(struct session_plan *plan, char *source, char *destination, struct error *error)
{
    char *from = find_colon(source), *to = find_colon(destination);
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct outcome outcome = {0};
    int control;
    if (!from == !to) {
        error_set(error,
                  "exactly one of the two must be NAME:PATH; write ./a:b for a file with a colon");
        return -1;
    }
    *(from ? from : to) = '\0';
    if (!registry_find(&entry, from ? source : destination, error))
        return -1;
    if (from)
        return prepare_out(plan, from + 1, destination, error) ? transfer_out(&entry, plan) : -1;
    if (!prepare_in(plan, source, to + 1, error) || (control = sandbox_connect(&entry, error)) < 0)
        return -1;
    session_run(plan, control, &outcome);
    return outcome_exit_status(&outcome);
}

static int cp(const struct command *command, char **operands)
{
    struct session_plan plan = {0};
    struct error error;
    int status = options_parse(command, operands, &plan, &error) &&
                         operands_expect(command, operands, 2, &error)
                     ? copy(&plan, operands[0], operands[1], &error)
                     : -1;
    session_plan_free(&plan);
    return status < 0 ? command_failed(&error, EXIT_OWN_FAILURE) : status;
}

const struct command command_cp = {
    .name = "cp",
    .operands = "[NAME:]SOURCE [NAME:]DESTINATION",
    .summary = "Copy a file or directory into a sandbox, or out of it",
    .example = "bulkhead cp work:build/report.xml .",
    .options = options,
    .main = cp,
};
