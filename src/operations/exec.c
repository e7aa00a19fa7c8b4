/* `exec`: one more command in a running sandbox. */
#include "operations/client.h"
#include "operations/operations.h"

static bool check_job(const struct job *job, struct error *error)
{
    return !job->is_detached || !(job->has_stdin || job->has_terminal) ||
           fail_as(ERROR_INVALID, error,
                   "-d leaves the command no input or terminal; drop -i and -t");
}

int operation_exec(const char *name, struct session_plan *plan, struct outcome *outcome)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct error error;
    plan->job.kind = JOB_EXEC;
    if (check_job(&plan->job, &error) && registry_find_with_fleet(&entry, name, &error))
        return client_run_job(&entry, plan, outcome);
    outcome_refuse(outcome, &error);
    return outcome_exit_status(outcome);
}
