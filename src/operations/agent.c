#include "operations/agent.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/lock.h"
#include "operations/kept_setup.h"
#include "operations/launch.h"
#include "operations/operations.h"
#include "operations/run_options.h"
#include "policy/file.h"
#include "store/quarantine.h"

/* The sandbox that an earlier call left, if there is one. */
struct earlier {
    struct sandbox_entry entry;
    struct specification stored;
};

static void earlier_close(struct earlier *earlier)
{
    registry_close(&earlier->entry);
    specification_free(&earlier->stored);
    *earlier = (struct earlier){0};
}
#define AUTO_EARLIER __attribute__((cleanup(earlier_close)))

static bool check_options(const struct specification *specification, char *const *arguments,
                          struct error *error)
{
    const struct sandbox_plan *plan = &specification->plan;
    const char *unfit = specification->detach                ? "--detach"
                        : plan->saved_image                  ? "--save-image"
                        : plan->session.results.wanted.count ? "--out"
                        : specification->runs_image_command  ? "--image-command"
                                                             : NULL;
    if (unfit)
        return fail_as(ERROR_INVALID, error, "%s is for `bulkhead run --profile`, not for `agent`",
                       unfit);
    return specification->command || *arguments ||
           fail_as(ERROR_INVALID, error,
                   "the profile has no `command` line; add one, or give a command after --");
}

/* It is also a part of the branches that `diff` suggests, so it has nothing that git refuses. */
static bool choose_name(struct agent *agent, struct error *error)
{
    struct specification *specification = agent->specification;
    const char *directory = specification->workspace ? specification->workspace : ".";
    struct workspace trial = {0};
    char profile[21], project[25], identity[2 * PATH_MAX];
    bool is_usable = specification->no_workspace || workspace_open(&trial, directory, error);
    workspace_free(&trial);
    if (!is_usable)
        return false;
    memcpy(agent->workspace, trial.path, PATH_MAX);
    text_as_name(profile, sizeof profile, agent->profile->name);
    text_as_name(project, sizeof project, path_last(agent->workspace));
    text_format(identity, sizeof identity, "%s/%s", agent->profile->name, agent->workspace);
    text_format(agent->name, sizeof agent->name, "%s-%s%s%.8s", *profile ? profile : "agent",
                project, *project ? "-" : "", digest_of(identity, strlen(identity)).hex);
    if (specification->plan.name)
        text_format(agent->name, sizeof agent->name, "%s", specification->plan.name);
    specification->plan.name = agent->name;
    text_format(identity, sizeof identity, "agent=%s", agent->profile->name);
    return add_label(&specification->plan.labels, identity, error);
}

/* Its stored options are replaced, so it must not be anyone else's. */
static bool find_earlier(const struct agent *agent, struct earlier *earlier, struct error *error)
{
    char workspace[PATH_MAX];
    earlier_close(earlier);
    if (!registry_find(&earlier->entry, agent->name, error)) {
        earlier_close(earlier);
        return error->code == ERROR_NOT_FOUND;
    }
    const json_t *record = earlier->entry.record;
    record_workspace(record, workspace);
    if (!quarantine_check(&earlier->entry, error))
        return false;
    if (!text_equal(workspace, agent->workspace) ||
        !text_equal(text_at(record, "name"), agent->name) ||
        !json_equal(value_at(record, "labels.agent"),
                    value_at(agent->specification->plan.labels, "agent")))
        return fail_as(ERROR_EXISTS, error,
                       "the sandbox %s is not this agent's for this directory; give another --name",
                       agent->name);
    /* One that is just being made has none yet. */
    return !flag_at(record, "kept") || specification_read(&earlier->stored, &earlier->entry, error);
}

static bool holds_placeholder(const struct secrets *secrets, const char *assignment)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (strstr(assignment, secrets->items[i]->placeholder))
            return true;
    return false;
}

/* What is about this one call goes to its command. The placeholders are left to the sandbox, which
 * may have been started with other keys. */
static void part_command_from_sandbox(struct agent *agent, char *const *arguments)
{
    struct specification *specification = agent->specification;
    struct session_plan *sandbox = &specification->plan.session;
    const struct secrets *secrets = &specification->plan.access.secrets;
    struct job *job = &agent->command.job;
    AUTO_STRINGS struct strings env = {0}, words = {0};
    write_strings(&sandbox->job.env, &env);
    secrets_add_placeholders(secrets, &env);
    for (size_t i = 0; i < env.count; i++)
        if (!holds_placeholder(secrets, env.items[i]))
            strings_add(&job->env, env.items[i]);
    job->has_stdin = true;
    job->has_terminal =
        sandbox->job.has_terminal || (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
    memcpy(job->directory, sandbox->job.directory, PATH_MAX);
    agent->command.timeout_ms = sandbox->timeout_ms;
    if (specification->command)
        launch_add_script(&words, specification->command, *arguments != NULL);
    while (*arguments)
        strings_add(&words, *arguments++);
    session_plan_set_command(&agent->command, words.items);

    specification->command = NULL;
    sandbox->job.directory[0] = '\0';
    sandbox->job.has_terminal = false;
}

static bool is_same(const struct strings *one, const struct strings *other)
{
    for (size_t i = 0; i < one->count && one->count == other->count; i++)
        if (!text_equal(one->items[i], other->items[i]))
            return false;
    return one->count == other->count;
}

/* Today's options hold, but for what the disk was made with, and what its programs remember. */
static bool take_over(struct agent *agent, const struct specification *stored, struct error *error)
{
    struct specification *specification = agent->specification;
    agent->is_outdated = !kept_setup_would_give(specification, stored->plan.image_name,
                                                stored->image_digest ? stored->image_digest : "");
    kept_setup_skip(specification);
    for (const struct run_option *option = run_options; option->spec.name; option++) {
        AUTO_STRINGS struct strings given = {0}, kept = {0};
        if (!(option->uses & FIXED))
            continue;
        run_option_write(option, specification, &given);
        run_option_write(option, stored, &kept);
        agent->is_outdated |=
            given.count > 0 && !is_same(&given, &kept) && !text_equal(option->spec.name, "image");
        for (size_t i = 0; i < kept.count; i++)
            if (!option_apply(&option->spec, specification,
                              specification_keep_text(specification, kept.items[i]), error))
                return false;
    }
    const struct secrets *remembered = &stored->plan.access.secrets;
    for (size_t i = 0; i < remembered->count; i++) {
        struct secret *secret =
            secrets_find(&specification->plan.access.secrets, remembered->items[i]->variable);
        if (secret)
            memcpy(secret->placeholder, remembered->items[i]->placeholder,
                   sizeof secret->placeholder);
    }
    return true;
}

/* A rule of this call's must not be passed over in silence. */
static bool check_same_rules(const struct agent *agent, const struct sandbox_entry *entry,
                             struct error *error)
{
    AUTO_BUFFER struct buffer wanted = {0}, running = {0};
    char path[PATH_MAX];
    policy_format(&agent->specification->plan.access.policy, &wanted);
    if (!path_join(path, entry->path, POLICY_FILE, error) || !read_file(path, GIB, &running, error))
        return false;
    return text_equal(buffer_text(&wanted), buffer_text(&running)) ||
           fail_as(ERROR_BUSY, error,
                   "%s is running with other rules; give the same, end it with `bulkhead stop %s`, "
                   "or make a second sandbox with --name",
                   agent->name, agent->name);
}

static bool await_end(const char *name, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    struct wait wait = {.what = "the sandbox to write out its disk"};
    if (!registry_find(&entry, name, error))
        return error->code == ERROR_NOT_FOUND;
    while (registry_is_running(entry.directory))
        if (!quarantine_check(&entry, error) || !wait_some_more(&wait, error))
            return false;
    if (registry_refresh(&entry, error) && flag_at(entry.record, "writes_may_be_missing"))
        say(WRITES_MAY_BE_MISSING, name);
    return true;
}

/* It waits for the end of its input, which is the lifeline. */
static int launch_in_child(const void *context)
{
    const struct agent *agent = context;
    struct specification *specification = agent->specification;
    struct outcome outcome = {0};
    specification->detach = specification->is_whole = true;
    specification->plan.session.job.has_stdin = true;
    specification->plan.session.timeout_ms = 0;
    return agent->is_new ? operation_run(specification, -1, &outcome)
                         : operation_start(agent->name, specification, -1, &outcome);
}

static bool launch(struct agent *agent, struct error *error)
{
    AUTO_CLOSE int input = lifeline_create(&agent->lifeline, error);
    const struct spawn spawn = {.argv = (const char *[]){"the agent's sandbox", NULL},
                                .fds = (int[]){input, -1, STDERR_FILENO},
                                .fd_count = 3,
                                .run = launch_in_child,
                                .context = agent};
    struct child child;
    notify(agent->is_new ? "making the sandbox %s" : "going on in the sandbox %s", agent->name);
    return input >= 0 && child_spawn(&spawn, &child, error) &&
           (child_wait(&child) || fail(error, "the sandbox %s did not start", agent->name));
}

static bool refuse(struct outcome *outcome, const struct error *error)
{
    outcome_refuse(outcome, error);
    return false;
}

static bool bring_up(struct agent *agent, struct earlier *earlier, struct outcome *outcome)
{
    struct error error;
    if (!lifeline_open(&agent->lifeline, agent->name, &error) ||
        (lifeline_join(&agent->lifeline) == LIFELINE_ABANDONED &&
         !await_end(agent->name, &error)) ||
        !find_earlier(agent, earlier, &error))
        return refuse(outcome, &error);
    agent->is_new = !earlier->entry.record;
    if (agent->is_new && !kept_setup_use(agent->specification, outcome))
        return false;
    if (earlier->stored.plan.image_name && !take_over(agent, &earlier->stored, &error))
        return refuse(outcome, &error);
    if (agent->is_new || !registry_is_running(earlier->entry.directory)) {
        close_fd(&agent->lifeline.held);
        return launch(agent, &error) || refuse(outcome, &error);
    }
    if (!check_same_rules(agent, &earlier->entry, &error))
        return refuse(outcome, &error);
    notify("joining %s, which keeps the keys, ports and size that it is running with", agent->name);
    return true;
}

bool agent_enter(struct agent *agent, char *const *arguments, struct outcome *outcome)
{
    struct specification *specification = agent->specification;
    AUTO_EARLIER struct earlier earlier = {0};
    struct error error;
    agent->lifeline = (struct lifeline){-1, -1};
    specification->plan.session.job.has_stdin = false;
    if (!check_options(specification, arguments, &error) || !choose_name(agent, &error) ||
        !find_earlier(agent, &earlier, &error))
        return refuse(outcome, &error);
    specification->is_keyless |= earlier.stored.is_keyless;
    if (!launch_check_access(specification, &error))
        return refuse(outcome, &error);
    part_command_from_sandbox(agent, arguments);
    /* That may take minutes, so not during our turn. */
    bool needs_image = !earlier.entry.record || specification->refreshes;
    bool is_up = (!needs_image || kept_setup_use(specification, outcome)) &&
                 bring_up(agent, &earlier, outcome);
    secrets_wipe_values(&specification->plan.access.secrets);
    lifeline_end_turn(&agent->lifeline);
    return is_up;
}

void agent_leave(struct agent *agent)
{
    struct error error;
    if (agent->lifeline.held >= 0) {
        lifeline_take_turn(&agent->lifeline);
        if (lifeline_let_go(&agent->lifeline) == LIFELINE_ABANDONED &&
            !await_end(agent->name, &error))
            say("%s", error.text);
    }
    lifeline_close(&agent->lifeline);
    session_plan_free(&agent->command);
}
