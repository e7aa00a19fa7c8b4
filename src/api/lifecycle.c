#include "api/lifecycle.h"

#include "api/launcher.h"
#include "base/units.h"
#include "operations/operations.h"

enum {
    STOP_GRACE_MS = 1000
};

bool sandbox_open(struct sandbox *sandbox, const char *id, bool locks, struct error *error)
{
    *sandbox = (struct sandbox){.entry = ledger_read(LEDGER_SANDBOXES, id)};
    if (sandbox->entry && locks) {
        sandbox->is_locked = ledger_lock(id, true);
        json_t *now = ledger_read(LEDGER_SANDBOXES, id);
        if (!now)
            sandbox_close(sandbox);
        json_decref(sandbox->entry);
        sandbox->entry = now;
    }
    bool is_ready = sandbox->entry && !flag_at(sandbox->entry, "is_starting");
    if (is_ready && registry_find(&sandbox->stored, id, error))
        return true;
    if (is_ready && error->code != ERROR_NOT_FOUND)
        return false;
    if (is_ready) /* by `bulkhead rm` */
        ledger_remove(LEDGER_SANDBOXES, id);
    return fail_as(ERROR_NOT_FOUND, error, "The sandbox was not found");
}

void sandbox_close(struct sandbox *sandbox)
{
    if (sandbox->is_locked)
        ledger_unlock(text_at(sandbox->entry, "id"));
    registry_close(&sandbox->stored);
    json_decref(sandbox->entry);
    *sandbox = (struct sandbox){0};
}

bool sandbox_runs(const struct sandbox *sandbox)
{
    return registry_is_running(sandbox->stored.directory);
}

void sandbox_inherit(const json_t *from, json_t *to)
{
    static const char *const names[] = {"template", "user", "workdir", "cpus", "memory", "disk"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (value_at(from, names[i]))
            json_object_set(to, names[i], value_at(from, names[i]));
}

bool sandbox_has_deadline(const struct sandbox *sandbox)
{
    return json_equal(value_at(sandbox->entry, "run"), value_at(sandbox->stored.record, "runs"));
}

bool sandbox_set_timeout(struct sandbox *sandbox, uint64_t timeout_ms, struct error *error)
{
    uint64_t deadline = unix_time_ms() + timeout_ms;
    if (!registry_refresh(&sandbox->stored, error))
        return false;
    json_object_set_new(sandbox->entry, "deadline_ms", json_integer((json_int_t)deadline));
    json_object_set(sandbox->entry, "run", value_at(sandbox->stored.record, "runs"));
    json_object_del(sandbox->entry, "is_paused");
    return ledger_write(LEDGER_SANDBOXES, sandbox->entry, error);
}

bool sandbox_kill(const char *id, struct error *error)
{
    if (!operation_remove(id, true, error) && error->code != ERROR_NOT_FOUND)
        return false;
    ledger_remove(LEDGER_SANDBOXES, id);
    return true;
}

/* The entry comes first, so that the timekeeper clears away whatever a crash leaves. */
bool sandbox_create(struct sandbox *sandbox, const struct server *server, const json_t *origin,
                    const json_t *more, const struct egress *egress, uint64_t timeout_ms,
                    struct error *error)
{
    struct error ignored;
    json_t *entry = json_pack(
        "{so so so sO sb}", "id", ledger_new_id('i'), "token", ledger_random_text("", 24),
        "traffic_token", ledger_random_text("", 24), "network", egress->shown, "is_starting", true);
    const char *id = text_at(entry, "id");
    *sandbox = (struct sandbox){.entry = entry, .is_locked = ledger_lock(id, true)};
    sandbox_inherit(origin, entry);
    json_object_update(entry, (json_t *)more);
    if (!ledger_add(LEDGER_SANDBOXES, entry, server->settings->max_sandboxes, error))
        return false;
    json_t *request = json_copy((json_t *)origin);
    json_object_update_new(request,
                           json_pack("{ss sO}", "name", id, "narrowing", egress->narrowing));
    json_object_del(entry, "is_starting");
    bool has_started =
        launcher_launch(request, error) && registry_find(&sandbox->stored, id, error);
    json_object_set_new(entry, "started_ms", json_integer((json_int_t)unix_time_ms()));
    if (has_started && operation_set_header_values(&sandbox->stored, egress->values, error) &&
        sandbox_set_timeout(sandbox, timeout_ms, error))
        return true;
    (void)!sandbox_kill(id, &ignored);
    return false;
}

bool sandbox_note_pause(struct sandbox *sandbox, struct error *error)
{
    json_object_set_new(sandbox->entry, "is_paused", json_true());
    return ledger_write(LEDGER_SANDBOXES, sandbox->entry, error);
}

/* The flag comes first: were it missing, the timekeeper would take a stopped sandbox for one that
 * has crashed, and remove it at its deadline. */
bool sandbox_pause(struct sandbox *sandbox, bool keeps_memory, struct error *error)
{
    const char *id = text_at(sandbox->entry, "id");
    return sandbox_note_pause(sandbox, error) &&
           (keeps_memory ? operation_pause(id, error) : operation_stop(id, STOP_GRACE_MS, error));
}

bool sandbox_resume(struct sandbox *sandbox, uint64_t timeout_ms, struct error *error)
{
    json_t *entry = sandbox->entry;
    bool runs = sandbox_runs(sandbox);
    if (runs && sandbox_has_deadline(sandbox) &&
        (uint64_t)number_at(entry, "deadline_ms") >= unix_time_ms() + timeout_ms)
        return true;
    if (!runs && !launcher_launch(json_pack("{ss}", "name", text_at(entry, "id")), error))
        return false;
    return sandbox_set_timeout(sandbox, timeout_ms, error);
}
