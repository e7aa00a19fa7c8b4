#include "operations/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "operations/operations.h"
#include "operations/option_values.h"
#include "operations/secret_choices.h"

bool launch_read_stored(struct specification *specification, const struct sandbox_entry *entry,
                        struct error *error)
{
    struct strings *env = &specification->plan.session.job.env;
    AUTO_STRINGS struct strings given = *env;
    *env = (struct strings){0};
    if (!specification_read(specification, entry, error))
        return false;
    for (size_t i = 0; i < given.count; i++)
        env_set(env, given.items[i]);
    return true;
}

bool launch_open_stored_image(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    const char *digest = specification->image_digest ? specification->image_digest : "";
    if (image_open_by_digest(plan->image_name, digest, &plan->image))
        return true;
    if (!image_open(plan->image_name, &plan->image, error))
        return fail_within(error, "its image is gone, though `cp` and `diff` still read its files");
    if (!text_equal(plan->image.digest, digest))
        say("its own image is gone, so it gets what '%s' is now", plan->image_name);
    return true;
}

bool launch_check_access(struct specification *specification, struct error *error)
{
    bool had_access = specification->has_access;
    specification->has_access = true;
    return specification_complete(specification, error) &&
           (had_access || (secret_choices_settle(specification, error) &&
                           access_complete(&specification->plan.access, error)));
}

bool launch_check(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    enum board board;
    if (!launch_check_access(specification, error) || !qemu_board(&board, error))
        return false;
    policy_warn(&plan->access.policy);
    policy_warn(&plan->access.setup_policy);
    secrets_add_placeholders(&plan->access.secrets, &plan->session.job.env);
    plan->session.job.kind = JOB_MAIN;
    plan->session.job.is_detached = specification->detach;
    plan->session.hides_output = specification->detach;
    return true;
}

void launch_add_script(struct strings *words, const char *script, bool takes_more)
{
    strings_add(words, "/bin/sh");
    strings_add(words, "-c");
    strings_add_format(words, "%s%s", script, takes_more ? " \"$@\"" : "");
    if (takes_more)
        strings_add(words, "sh");
}

/* As in Docker, what the user gives takes the place of Cmd. */
static bool take_image_command(struct sandbox_plan *plan, struct error *error)
{
    const struct image *image = &plan->image;
    struct job *job = &plan->session.job;
    AUTO_STRINGS struct strings given = job->argv;
    job->argv = (struct strings){0};
    write_strings(&image->entrypoint, &job->argv);
    write_strings(given.count > 0 ? &given : &image->cmd, &job->argv);
    if (!job->directory[0])
        text_format(job->directory, sizeof job->directory, "%s%s",
                    image->workdir[0] == '/' ? "" : "/", image->workdir);
    return job->argv.count > 0 ||
           fail_as(ERROR_INVALID, error,
                   "--image-command: %s has no Entrypoint or Cmd. Give a command, or if an earlier "
                   "Bulkhead stored it without them, pull or import it again",
                   plan->image_name);
}

/* Without a name, so that it goes with the run. */
static int open_spool(struct error *error)
{
    char path[PATH_MAX];
    if (!home_directory(HOME_STATE, "", path, error) ||
        !path_join(path, path, ".copies-XXXXXX", error))
        return -1;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot write %s", path);
    unlink(path);
    return fd;
}

/* Before the VM starts, so that a mistake costs no run, and while we still know the secrets. */
static bool pack_copies(struct specification *specification, struct error *error)
{
    const struct copies *copies = &specification->copies;
    struct sandbox_plan *plan = &specification->plan;
    const struct secrets *secrets = &plan->access.secrets;
    struct job *job = &plan->session.job;
    const char *values[SECRETS_MAX + 1] = {0};
    plan->copies_fd = -1;
    if (copies->brought.count + copies->copied.count == 0)
        return true;
    for (size_t i = 0, count = 0; i < secrets->count; i++)
        if (secrets->items[i]->value)
            values[count++] = secrets->items[i]->value;
    AUTO_CLOSE int spool = open_spool(error);
    bool is_packed = spool >= 0;
    for (size_t i = 0; is_packed && i < copies->brought.count; i++)
        is_packed =
            copies_pack_brought(copies->brought.items[i], values, spool, &job->brought, error);
    for (size_t i = 0; is_packed && i < copies->copied.count; i++)
        is_packed = copies_pack_copied(copies->copied.items[i], spool, &job->copied, error);
    if (is_packed && job_has_copies(job) && lseek(spool, 0, SEEK_SET) == 0)
        plan->copies_fd = take_fd(&spool);
    return is_packed;
}

bool launch_complete_job(struct specification *specification, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    struct job *job = &plan->session.job;
    env_inherit(&plan->default_env, &plan->image.env);
    env_default(&plan->default_env, DEFAULT_PATH);
    if (!job->user[0])
        text_format(job->user, sizeof job->user, "%s", plan->image.user);
    if (specification->runs_image_command && !take_image_command(plan, error))
        return false;
    if (job->argv.count == 0 && specification->command)
        launch_add_script(&job->argv, specification->command, false);
    return pack_copies(specification, error);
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
