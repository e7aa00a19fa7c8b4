/* The guest's end of `git fetch` and `git push`. */
#include "operations/client.h"
#include "operations/operations.h"

static void set_command(struct session_plan *plan, bool is_push)
{
    struct strings *argv = &plan->job.argv;
    strings_add(argv, "git");
    /* A reader is root, whoever owns the files. */
    strings_add(argv, "-c");
    strings_add(argv, "safe.directory=*");
    /* A push to the branch that is checked out updates the files, unless they have been edited. */
    strings_add(argv, "-c");
    strings_add(argv, "receive.denyCurrentBranch=updateInstead");
    strings_add(argv, is_push ? "receive-pack" : "upload-pack");
    strings_add(argv, "/workspace");
}

int operation_serve_git(const char *name, bool is_push, struct outcome *outcome)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct session_plan plan = {.job = {.kind = JOB_EXEC, .has_stdin = true},
                                .only_reads = !is_push};
    struct error error;
    if (!registry_find_with_fleet(&entry, name, &error)) {
        outcome_refuse(outcome, &error);
        return outcome_exit_status(outcome);
    }
    set_command(&plan, is_push);
    int status = client_run_job(&entry, &plan, outcome);
    session_plan_free(&plan);
    return status;
}
