/* `run`: a new sandbox, and its first run. */
#include "operations/kept_setup.h"
#include "operations/launch.h"
#include "operations/operations.h"
#include "operations/option_values.h"
#include "workspace/git_copy.h"

bool launch_open_files(struct specification *specification, struct error *error)
{
    struct session_plan *session = &specification->plan.session;
    struct results *results = &session->results;
    const char *workspace = specification->workspace ? specification->workspace : ".";
    session->results_max = specification->plan.machine.disk;
    session->job.has_workspace = !specification->no_workspace;
    bool packs = session->job.has_workspace && !session->workspace.is_packed;
    if (packs && !workspace_open(&session->workspace, workspace, error))
        return false;
    if (packs)
        git_copy_warn(&session->workspace);
    if (results->wanted.count == 0)
        return true;
    if (!results_open(results, specification->out_directory, error))
        return false;
    strings_add(&session->workspace.left_out,
                results->made_directory ? results->directory : results->staging.path);
    return true;
}

/* Each step has a shell of its own, and the first that fails ends them all. */
static void add_setup(struct strings *words, const struct strings *steps)
{
    if (steps->count == 1)
        launch_add_script(words, steps->items[0], false);
    if (steps->count <= 1)
        return;
    launch_add_script(words, "for step; do /bin/sh -c \"$step\" || exit; done", false);
    strings_add(words, "sh");
    write_strings(steps, words);
}

static bool prepare(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    add_setup(&plan->session.job.setup, &specification->setup);
    if (!launch_open_files(specification, error) ||
        !(plan->snapshot ? launch_open_stored_image(specification, error)
                         : image_open(plan->image_name, &plan->image, error)) ||
        !launch_complete_job(specification, error))
        return false;
    specification->image_digest = plan->image.digest;
    if (plan->name)
        specification_format(specification, &plan->specification);
    return true;
}

static bool check_command(const struct specification *specification, struct error *error)
{
    const struct sandbox_plan *plan = &specification->plan;
    return plan->session.job.argv.count > 0 || specification->detach || plan->saved_image ||
           specification->keeps_setup || specification->refreshes || specification->command ||
           specification->runs_image_command ||
           fail_as(ERROR_INVALID, error,
                   "no command to run; for example: bulkhead run -- uname -a");
}

int operation_run(struct specification *specification, int result_fd, struct outcome *outcome)
{
    struct error error;
    AUTO_ENTRY struct sandbox_entry snapshot = {0};
    if (!check_command(specification, &error) ||
        (specification->snapshot_name && !launch_take_snapshot(specification, &snapshot, &error)) ||
        !launch_check(specification, &error))
        return launch_refuse(&error, result_fd, outcome);
    if (specification->keeps_setup && !kept_setup_use(specification, outcome))
        return result_write(result_fd, outcome);
    int status = launch_supervisor(specification, prepare, result_fd, outcome);
    specification->plan.snapshot = NULL;
    return status;
}
