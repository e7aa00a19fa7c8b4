#include "fleet/placement.h"

#include <poll.h>

#include "base/http.h"
#include "base/loop.h"
#include "fleet/jobs.h"
#include "fleet/nodes.h"

enum {
    DISPATCHES_MAX = 4,
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 250,
    LOOK_INTERVAL_MS = 1000,
    /* Once it waits for room: between looks at the job, and at its allocations. */
    QUEUED_LOOK_MS = 30 * 1000,
    QUEUED_PAUSE_MS = 6000,
    HASTY_WAIT_MS = 5000,
    /* A job that a drain has ended is dead for a moment, until `fleet isolate` starts it again. */
    DEAD_GRACE_MS = 3000,
    NODE_TIMEOUT_MS = 2000,
    SERVER_TIMEOUT_MS = 2 * 60 * 1000, /* an election or a restart is sat out */
    NODE_NAME_MAX = 64,
};

json_t *allocation_read(struct nomad *nomad, const char *id, const char *space, uint64_t timeout_ms,
                        struct error *error)
{
    struct nomad_call call = {.needs = "read-job", .timeout_ms = timeout_ms};
    nomad_path(&call, "allocation", id, NULL);
    if (space)
        nomad_parameter(&call, "namespace", space);
    json_t *allocation = nomad_ask(nomad, &call, error);
    if (!allocation && call.status == 404)
        (void)fail_as(ERROR_NOT_FOUND, error, "its task has ended, and Nomad has forgotten it");
    return allocation;
}

bool allocation_is_lost(const json_t *allocation, struct error *why)
{
    const char *node = text_at(allocation, "NodeName"),
               *status = text_at(allocation, "ClientStatus");
    if (text_equal(status, "lost") || text_equal(status, "unknown"))
        error_set(why, "its node %s has gone down", node);
    else if (flag_at(allocation, "DesiredTransition.Migrate") ||
             flag_at(allocation, "DesiredTransition.MigrateDisablePlacement"))
        error_set(why, "its node %s was isolated or drained", node);
    else if (text_equal(status, "failed"))
        error_set(why, "its task on %s has failed", node);
    else if (!text_equal(text_at(allocation, "DesiredStatus"), "run"))
        error_set(why, "its job on %s was stopped", node);
    else
        return false;
    why->code = ERROR_LOST;
    return true;
}

static const json_t *listeners_port(const json_t *allocation)
{
    const json_t *port;
    size_t index;
    json_array_foreach (value_at(allocation, "AllocatedResources.Shared.Ports"), index, port)
        if (text_equal(text_at(port, "Label"), LISTENER_PORT))
            return port;
    return NULL;
}

json_t *allocation_task(struct nomad *nomad, const json_t *allocation, struct error *error)
{
    char node[NODE_NAME_MAX];
    const char *name = text_at(allocation, "NodeName");
    const json_t *port = listeners_port(allocation);
    struct nomad_call call = allocation_file(allocation, LISTENER_FILE);
    if (!port) {
        error_set(error, "Nomad's job has no port for a listener; register this version's "
                         "sandbox.nomad.hcl");
        return NULL;
    }
    call.timeout_ms = NODE_TIMEOUT_MS;
    AUTO_JSON json_t *listener = nomad_ask(nomad, &call, error);
    if (!text_matches(text_at(listener, "pin"), "^[0-9a-f]{64}$", NULL)) {
        if (call.status != 403)
            (void)fail_as(ERROR_NOT_RUNNING, error, "the task on %s does not listen", name);
        return NULL;
    }
    text_escape(node, sizeof node, name, strlen(name));
    return json_pack("{ss ss ss so ss ss sI ss}", "job", text_at(allocation, "JobID"), "namespace",
                     text_at(allocation, "Namespace"), "allocation", text_at(allocation, "ID"),
                     "node", json_text(node), "node_id", text_at(allocation, "NodeID"), "address",
                     text_at(port, "HostIP"), "port", (json_int_t)number_at(port, "Value"), "pin",
                     text_at(listener, "pin"));
}

static bool dispatch_anew(struct job_placement *placement, struct error *error)
{
    char pin[PIN_SIZE];
    if (placement->dispatches++ == DISPATCHES_MAX)
        return fail(error, "%d jobs have ended before they could be reached; the last was %s",
                    DISPATCHES_MAX, text_of(placement->job));
    key_pin(placement->key, pin);
    AUTO_JSON json_t *payload = json_pack("{si ss}", "schema", JSON_SCHEMA, "listen_for", pin);
    json_decref(placement->job);
    placement->job =
        job_dispatch(placement->nomad, placement->parent, payload, placement->tag, error);
    return placement->job != NULL;
}

/* What one call of placement_next() has seen so far. */
struct search {
    json_t *allocation; /* that has not been tried, and may yet listen */
    uint64_t began, looked_at, dead_since, index;
    bool has_told;
};

static bool is_queued(const struct search *search)
{
    return !search->allocation && monotonic_ms() - search->began >= LOOK_INTERVAL_MS;
}

/* A task that only waited for us in vain is worth another job. One that cannot listen is not. */
static bool check_ending(struct nomad *nomad, const json_t *allocation, struct error *error)
{
    const char *node = text_at(allocation, "NodeName");
    struct nomad_call call = allocation_file(allocation, RESULT_FILE);
    call.timeout_ms = NODE_TIMEOUT_MS;
    AUTO_JSON json_t *result = nomad_ask(nomad, &call, error);
    if (*text_at(result, "error"))
        return fail(error, "the node %s cannot listen, and may need a newer Bulkhead: %s", node,
                    text_at(result, "error"));
    return !text_equal(text_at(allocation, "ClientStatus"), "failed") ||
           fail(error, "the task failed on %s (%s); see `nomad alloc logs -stderr %s`", node,
                allocation_last_failure(allocation), text_at(allocation, "ID"));
}

static bool look_at_job(struct job_placement *placement, struct search *search,
                        const json_t *latest, struct error *error)
{
    const char *id = text_of(placement->job);
    uint64_t now = monotonic_ms();
    struct error why;
    AUTO_JSON json_t *job = job_read(placement->nomad, id, NULL, &why);
    if (flag_at(job, "Stop"))
        return fail(error, "the job %s was stopped", id);
    if (!text_equal(text_at(job, "Status"), "dead"))
        search->dead_since = 0;
    else if (!search->dead_since)
        search->dead_since = now;
    if (search->dead_since && now - search->dead_since >= DEAD_GRACE_MS) {
        search->dead_since = search->index = 0;
        return check_ending(placement->nomad, latest, error) && dispatch_anew(placement, error);
    }
    if (search->has_told || search->dead_since || !job_is_blocked(placement->nomad, id, &why))
        return true;
    if (placement->is_hasty)
        return now - search->began < HASTY_WAIT_MS ||
               fail_as(ERROR_BUSY, error, "the fleet lacks %s", why.text);
    notify("waiting for %s", why.text);
    search->has_told = true;
    return true;
}

static bool look_at_allocations(struct job_placement *placement, struct search *search,
                                struct error *error)
{
    struct nomad_call call = {
        .needs = "read-job", .timeout_ms = SERVER_TIMEOUT_MS, .interrupt = placement->signals};
    nomad_path(&call, "job", text_of(placement->job), "allocations");
    if (!search->allocation && !is_queued(search))
        nomad_await_change(&call, search->index, "1s");
    AUTO_JSON json_t *all = nomad_ask(placement->nomad, &call, error);
    const json_t *latest = allocation_latest(all);
    struct error why;
    uint64_t now = monotonic_ms();
    if (!all)
        return false;
    search->index = call.index;
    json_decref(search->allocation);
    search->allocation = NULL;
    if (number_at(latest, "CreateIndex") > placement->tried_index && allocation_is_alive(latest) &&
        !allocation_is_lost(latest, &why)) {
        search->looked_at = now;
        search->allocation =
            allocation_read(placement->nomad, text_at(latest, "ID"), text_at(latest, "Namespace"),
                            SERVER_TIMEOUT_MS, error);
        return search->allocation != NULL;
    }
    if (now - search->looked_at < (search->has_told && !latest ? QUEUED_LOOK_MS : LOOK_INTERVAL_MS))
        return true;
    search->looked_at = now;
    return look_at_job(placement, search, latest, error);
}

static bool search_on(struct job_placement *placement, struct search *search, struct error *error)
{
    for (uint64_t pause = FIRST_PAUSE_MS;; pause = MIN(pause + pause / 16, LONGEST_PAUSE_MS)) {
        if ((!search->allocation || monotonic_ms() - search->looked_at >= LOOK_INTERVAL_MS) &&
            !look_at_allocations(placement, search, error))
            return false;
        if (search->allocation) {
            placement->task = allocation_task(placement->nomad, search->allocation, error);
            if (placement->task || error->code != ERROR_NOT_RUNNING)
                return placement->task != NULL;
        }
        if (placement->wait_ms && monotonic_ms() - search->began >= placement->wait_ms)
            return fail_as(ERROR_BUSY, error, "no node has started the job %s in time",
                           text_of(placement->job));
        struct pollfd interrupt = {placement->signals ? placement->signals : -1, POLLIN, 0};
        if (is_queued(search)
                ? !nomad_pause(monotonic_ms() - search->began, QUEUED_PAUSE_MS, placement->signals)
                : poll(&interrupt, 1, (int)pause) > 0)
            return fail(error, "interrupted");
    }
}

bool placement_next(struct job_placement *placement, struct error *error)
{
    struct search search = {.began = monotonic_ms(), .looked_at = monotonic_ms()};
    json_decref(placement->task);
    placement->task = NULL;
    bool is_found =
        (placement->job || dispatch_anew(placement, error)) && search_on(placement, &search, error);
    placement->tried_index = number_at(search.allocation, "CreateIndex");
    json_decref(search.allocation);
    http_hang_up();
    return is_found;
}

void placement_free(struct job_placement *placement)
{
    json_decref(placement->job);
    json_decref(placement->task);
}

int fleet_fate(struct nomad *nomad, const json_t *task, struct error *error)
{
    const char *id = text_at(task, "allocation");
    struct error why = {.text = ""};
    AUTO_JSON json_t *allocation = allocation_read(nomad, id, text_at(task, "namespace"), 0, error);
    if (!allocation && error->code != ERROR_NOT_FOUND)
        return FLEET_FAILED;
    if (!allocation)
        why = *error;
    if (!allocation || allocation_is_lost(allocation, &why))
        error_set(&why, "%s. An operator may find its disk on %s, as " NODE_NAME_PREFIX "%s",
                  why.text, text_at(task, "node"), id);
    else if (!allocation_is_alive(allocation))
        error_set(&why, "it has been removed on %s", text_at(task, "node"));
    AUTO_JSON json_t *fate = json_pack("{so}", "lost", json_text(why.text));
    json_print(fate);
    return 0;
}
