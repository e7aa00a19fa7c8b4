#include "operations/launch.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "operations/operations.h"

bool launch_check(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    enum board board;
    if (!specification_complete(specification, error) || !access_complete(&plan->access, error) ||
        !qemu_board(&board, error))
        return false;
    policy_warn(&plan->access.policy);
    policy_warn(&plan->access.setup_policy);
    secrets_add_placeholders(&plan->access.secrets, &plan->session.job.env);
    plan->session.job.kind = JOB_MAIN;
    plan->session.job.is_detached = specification->detach;
    plan->session.hides_output = specification->detach;
    return true;
}

void launch_take_image_defaults(struct sandbox_plan *plan)
{
    struct job *job = &plan->session.job;
    env_inherit(&plan->default_env, &plan->image.env);
    env_default(&plan->default_env, DEFAULT_PATH);
    if (!job->user[0])
        text_format(job->user, sizeof job->user, "%s", plan->image.user);
}

int launch_refuse(const struct error *error, int result_fd, struct outcome *outcome)
{
    outcome_refuse(outcome, error);
    return result_write(result_fd, outcome);
}

static int supervise(struct specification *specification, preparation *prepare, int result_fd,
                     struct outcome *outcome)
{
    struct error error;
    if (!prepare(specification, &error))
        return launch_refuse(&error, result_fd, outcome);
    sandbox_run(&specification->plan, outcome);
    if (specification->plan.saved_image)
        operation_sweep_images();
    return result_write(result_fd, outcome);
}

/* In a detached supervisor, the way back to whoever started it. One outcome goes through. */
static int news_fd = -1;

static void send_news(const struct outcome *outcome, enum outcome_kind kind)
{
    struct outcome news = *outcome;
    news.kind = kind;
    news.details = NULL;
    if (news_fd >= 0 && !write_all(news_fd, &news, sizeof news))
        notify("whoever started this sandbox has gone");
    close_fd(&news_fd);
}

static void tell_of_start(const struct outcome *outcome)
{
    send_news(outcome, OUTCOME_DETACHED);
}

static _Noreturn void be_detached(struct specification *specification, preparation *prepare,
                                  int result_fd, struct outcome *outcome)
{
    specification->plan.detach = tell_of_start;
    int status = supervise(specification, prepare, result_fd, outcome);
    send_news(outcome, outcome->kind);
    specification_free(specification);
    exit(status);
}

static int await_news(struct child *supervisor, int news, struct outcome *outcome)
{
    if (read_fully(news, outcome, sizeof *outcome) != sizeof *outcome) {
        *outcome = (struct outcome){.kind = OUTCOME_ERROR};
        error_set(&outcome->error, "its supervisor ended before the command had started");
    }
    if (outcome->kind == OUTCOME_DETACHED)
        return 0;
    child_wait(supervisor);
    return WIFEXITED(supervisor->status) ? WEXITSTATUS(supervisor->status)
                                         : 128 + WTERMSIG(supervisor->status);
}

int launch_supervisor(struct specification *specification, preparation *prepare, int result_fd,
                      struct outcome *outcome)
{
    AUTO_CLOSE int news = -1;
    struct error error;
    if (!specification->detach)
        return supervise(specification, prepare, result_fd, outcome);
    fflush(stdout);
    struct child supervisor = {.pid = make_pipe(&news, &news_fd) ? fork() : -1};
    if (supervisor.pid == 0) {
        close_fd(&news);
        be_detached(specification, prepare, result_fd, outcome);
    }
    if (supervisor.pid < 0)
        error_set_errno(&error, "cannot start a process");
    close_fd(&news_fd);
    secrets_wipe_values(&specification->plan.access.secrets);
    /* The lock of a kept sandbox is the supervisor's alone from here on. */
    if (specification->plan.kept)
        registry_close(specification->plan.kept);
    return supervisor.pid < 0 ? launch_refuse(&error, result_fd, outcome)
                              : await_news(&supervisor, news, outcome);
}
