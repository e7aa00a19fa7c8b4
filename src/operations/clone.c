/* `run --from` and `fork`: new sandboxes that go on from a snapshot. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "operations/launch.h"
#include "operations/operations.h"
#include "operations/run_options.h"
#include "store/quarantine.h"

static bool check_options(const struct specification *specification, struct error *error)
{
    const struct sandbox_plan *plan = &specification->plan;
    const struct machine *machine = &plan->machine;
    const struct {
        bool is_given;
        const char *option;
    } settled[] = {
        {plan->image_name != NULL, "--image"},
        {specification->workspace != NULL, "--workspace"},
        {specification->no_workspace, "--no-workspace"},
        {specification->setup.count > 0, "--setup"},
        {specification->copies.copied.count + specification->copies.brought.count > 0, "--copy"},
        {plan->volumes.count > 0, "--volume"},
        {plan->kernel_choice != NULL, "--kernel"},
        {plan->cold, "--cold"},
        {machine->cpus > 0, "--cpus"},
        {machine->memory > 0, "--memory"},
        {machine->disk > 0, "--disk"},
        {machine->mtu > 0, "--mtu"},
    };
    for (size_t i = 0; i < COUNT_OF(settled); i++)
        if (settled[i].is_given)
            return fail_as(ERROR_INVALID, error,
                           "a clone has its snapshot's machine and files, so leave out %s",
                           settled[i].option);
    return true;
}

/* What was wrong with a sandbox may have been in it for a while. */
static bool check_quarantines(const struct sandbox_entry *snapshot, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry source = {0};
    struct error ignored;
    return quarantine_check(snapshot, error) &&
           (!registry_find(&source, text_at(snapshot->record, "source.id"), &ignored) ||
            quarantine_check(&source, error));
}

/* Ports are never the source's. Rules that are given replace its rules. */
static bool inherit_options(struct specification *specification,
                            const struct sandbox_entry *snapshot, struct error *error)
{
    struct sandbox_plan *plan = &specification->plan;
    const struct published_ports ports = plan->ports;
    AUTO_POLICY struct policy rules = plan->access.policy;
    AUTO_JSON json_t *labels = plan->labels;
    plan->access.policy = (struct policy){0};
    plan->ports.count = 0;
    plan->labels = NULL;
    if (!launch_read_stored(specification, snapshot, error))
        return false;
    plan->ports = ports;
    plan->labels = plan->labels ? plan->labels : json_object();
    json_object_update(plan->labels, labels);
    if (rules.count == 0)
        return true;
    policy_free(&plan->access.policy);
    policy_extend(&plan->access.policy, &rules);
    secrets_drop_unreachable(&plan->access.secrets, &plan->access.policy);
    return true;
}

bool launch_take_snapshot(struct specification *specification, struct sandbox_entry *snapshot,
                          struct error *error)
{
    if (!check_options(specification, error) ||
        !operation_find_snapshot(snapshot, specification->snapshot_name, error) ||
        !check_quarantines(snapshot, error) || !inherit_options(specification, snapshot, error))
        return false;
    specification->plan.snapshot = snapshot;
    specification->no_workspace = true;
    return true;
}

/* A process runs one sandbox, and wipes the secrets that it has passed on. */
static pid_t start_clone(struct specification *specification, const char *name)
{
    struct outcome outcome = {0};
    fflush(stdout);
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    specification->plan.name = name;
    specification->detach = true;
    int status = operation_run(specification, -1, &outcome);
    if (outcome.kind == OUTCOME_DETACHED)
        puts(outcome.sandbox);
    fflush(stdout);
    _exit(outcome.kind == OUTCOME_DETACHED ? 0 : MAX(status, 1));
}

static bool check_names(char *const *names, struct error *error)
{
    for (char *const *name = names; *name; name++) {
        AUTO_ENTRY struct sandbox_entry other = {0};
        const char *checked;
        if (!set_name(&checked, *name, error))
            return fail_within(error, "'%s'", *name);
        bool is_taken =
            registry_find(&other, *name, error) && text_equal(text_at(other.record, "name"), *name);
        for (char *const *earlier = names; earlier < name; earlier++)
            is_taken |= text_equal(*earlier, *name);
        if (is_taken)
            return fail_as(ERROR_EXISTS, error, "the name '%s' is taken; choose another", *name);
    }
    return true;
}

bool operation_fork(const char *sandbox, char *const *names, struct specification *specification,
                    struct error *error)
{
    char snapshot[32] = "fork-";
    uint8_t tag[4];
    size_t failures = 0;
    random_fill(tag, sizeof tag);
    text_hex(snapshot + strlen(snapshot), tag, sizeof tag);
    if (!check_names(names, error) || !operation_create_snapshot(sandbox, snapshot, error))
        return false;
    specification->snapshot_name = specification_keep_text(specification, snapshot);
    /* One at a time: the IDs come in order, and what fails for one would fail for all. */
    for (; *names && !failures; names++) {
        struct child starter = {.pid = start_clone(specification, *names)};
        if (starter.pid < 0 || !child_wait(&starter))
            failures++;
    }
    /* The clones hold what they need of it. */
    return operation_remove(snapshot, false, error) &&
           (!failures || fail(error, "the clone %s did not start, nor any after it", names[-1]));
}
