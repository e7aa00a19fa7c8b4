/* What a run writes about itself: its first and last event, its record and its specification. */
#include "network/counter_report.h"
#include "store/inheritance.h"
#include "store/output_log.h"
#include "supervisor/run.h"

static json_t *variable_names(const struct strings *env)
{
    json_t *names = json_array();
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = copy_string(env->items[i]);
        name[strcspn(name, "=")] = '\0';
        json_array_append_new(names, json_text(name));
    }
    return names;
}

/* Not the arguments or the variables' values, which may hold what a log should not. */
static json_t *describe(const struct run *run)
{
    const struct sandbox_plan *plan = run->plan;
    const struct job *job = &plan->session.job;
    const char *workspace = plan->session.workspace.path;
    if (run->supervisor.entry.record)
        workspace = text_at(run->supervisor.entry.record, "workspace");
    else if (plan->snapshot)
        workspace = text_at(plan->snapshot->record, "workspace");
    json_t *description = json_pack(
        "{ss so so so so so so ss so sb so so so}", "kind", "sandbox", "name",
        json_text_or_null(plan->name), "labels",
        plan->labels ? json_incref(plan->labels) : json_object(), "program",
        json_text_or_null(job->argv.count ? job->argv.items[0]
                                          : text_at(run->saved.facts, "program")),
        "image", json_text(plan->image_name), "image_digest", json_text_or_null(plan->image.digest),
        "kernel", json_text(plan->machine.kernel.version), "accel",
        accelerator_name(plan->machine.accelerator), "workspace", json_text_or_null(workspace),
        "workspace_layer", job->has_layer, "ports", published_ports_json(&plan->ports), "env",
        variable_names(&job->env), "volumes", attached_volumes_json(&plan->volumes));
    if (plan->snapshot)
        json_object_set_new(description, "from",
                            json_pack("{ss ss sO?}", "id", text_at(plan->snapshot->record, "id"),
                                      "name", text_at(plan->snapshot->record, "name"), "source",
                                      value_at(plan->snapshot->record, "source")));
    json_object_set(description, "narrowing", plan->narrowing);
    return description;
}

static json_t *first_record(const struct sandbox_plan *plan)
{
    char kernel[PATH_MAX];
    const char *kernel_path = plan->kernel_choice ? realpath(plan->kernel_choice, kernel) : NULL;
    json_t *record =
        json_pack("{sb sb si sb sI so}", "include_ignored", plan->session.workspace.include_ignored,
                  "kept", false, "runs", 1, "synced", false, "disk", (json_int_t)plan->machine.disk,
                  "kernel_path", json_text_or_null(kernel_path));
    if (plan->snapshot)
        json_object_update_new(record, inherited_fields(plan->snapshot->record));
    return record;
}

bool run_enrol(struct run *run, struct error *error)
{
    struct sandbox_plan *plan = run->plan;
    struct supervisor *supervisor = &run->supervisor;
    struct sandbox_entry *entry = &supervisor->entry;
    struct outcome *outcome = run->session.outcome;
    if (plan->kept) {
        if (!boot_reopen_disk(&run->boot, plan->kept, error))
            return false;
        *entry = *plan->kept;
        plan->kept->record = NULL;
        record_begin_run(entry->record);
    }
    bool is_open = supervisor_open(supervisor, describe(run),
                                   plan->kept ? json_object() : first_record(plan), error);
    memcpy(outcome->sandbox, supervisor->log.id, sizeof outcome->sandbox);
    if (!is_open ||
        (plan->snapshot && !boot_clone_disk(&run->boot, plan->snapshot, entry, error)) ||
        !listeners_open(&run->listeners, &run->session.guest, &supervisor->network.dialer.unsent,
                        &supervisor->log, registry_listen(entry, SOCKET_JOBS), &plan->ports, error))
        return false;
    if (!plan->name && !plan->detach)
        return true;
    event_log_reserve(&supervisor->log);
    return output_log_start(entry->directory, error) &&
           (!plan->name ||
            path_join(plan->session.workspace.manifest_path, entry->path, MANIFEST_FILE, error));
}

/* The record comes last: whatever it calls kept is whole. */
bool run_keep(struct run *run, struct error *error)
{
    const struct sandbox_plan *plan = run->plan;
    const struct buffer *specification = &plan->specification;
    struct sandbox_entry *entry = &run->supervisor.entry;
    char path[PATH_MAX];
    if (plan->kept || (!plan->name && !plan->detach))
        return true;
    if (plan->name && (!path_join(path, entry->path, SPECIFICATION_FILE, error) ||
                       !replace_file_durably(path, buffer_bytes(specification),
                                             specification->length, 0600, error)))
        return false;
    return (!plan->narrowing || narrowing_store(entry->path, plan->narrowing, error)) &&
           registry_keep(entry, error);
}

/* A first run whose setup failed, or whose command does not exist, is typed again under the same
 * name. */
static bool should_free_its_name(const struct run *run)
{
    const struct guest *guest = &run->session.guest;
    return !run->plan->kept && (guest->setup_failed || guest->exec_status);
}

void run_report(struct run *run, bool is_synced)
{
    const struct sandbox_plan *plan = run->plan;
    struct supervisor *supervisor = &run->supervisor;
    struct outcome *outcome = run->session.outcome;
    const struct denials *denials = &supervisor->network.dialer.denials;
    json_t *record = supervisor->entry.record;
    if (supervisor->log.fd < 0)
        return;
    outcome->details =
        json_pack("{sb ss so sI so}", "restored", run->boot.restored || run->is_resumed, "accel",
                  accelerator_name(plan->machine.accelerator), "denials", denials_report(denials),
                  "denials_unlisted", (json_int_t)denials->unlisted, "network",
                  counters_json(&supervisor->network.counters, false));
    if (run->memory_lost.text[0])
        json_object_set_new(outcome->details, "memory_lost", json_text(run->memory_lost.text));
    if (plan->detach && run->session.guest.exec_status)
        say("%s could not be executed in the sandbox; run it %s to see why",
            plan->session.job.argv.items[0], plan->kept ? "with `bulkhead exec`" : "without -d");
    if (should_free_its_name(run))
        json_object_set_new(record, "kept", json_false());
    json_object_set_new(record, "synced", json_boolean(is_synced));
    if (!is_synced && !plan->name && attached_volumes_are_written(&plan->volumes)) {
        json_object_set_new(outcome->details, "writes_may_be_missing", json_true());
        say("the sandbox did not end cleanly, so its last writes to its volumes may be missing");
    }
    if (!is_synced && plan->name && flag_at(record, "kept")) {
        json_object_set_new(outcome->details, "writes_may_be_missing", json_true());
        say(WRITES_MAY_BE_MISSING, plan->name);
    }
    supervisor_finish(supervisor, outcome_json(outcome));
}
