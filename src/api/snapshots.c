/* The control plane's snapshots and forks. */
#include "api/routes.h"
#include "api/templates.h"
#include "operations/operations.h"
#include "store/saved.h"

enum {
    FORKS_MAX = 20
};

/* Leaves its ID locked. */
static json_t *take_snapshot(const struct request *request, const char *name, bool keeps_memory,
                             struct error *error)
{
    AUTO_ENTRY struct sandbox_entry snapshot = {0};
    const json_t *source = request->sandbox.entry;
    AUTO_JSON json_t *template = template_new(name, NULL, error);
    struct error ignored;
    if (!template)
        return NULL;
    const char *id = text_at(template, "id");
    sandbox_inherit(source, template);
    json_object_set(template, "source", value_at(source, "id"));
    if (operation_create_snapshot(text_at(source, "id"), id, error) &&
        (keeps_memory || (operation_find_snapshot(&snapshot, id, error) &&
                          saved_discard(snapshot.directory, error))))
        return json_incref(template);
    (void)!template_remove(id, &ignored);
    return NULL;
}

bool create_snapshot(struct request *request, struct error *error)
{
    AUTO_JSON json_t *template =
        take_snapshot(request, text_at(request->body, "name"),
                      !json_is_false(value_at(request->body, "memory")), error);
    if (!template || !template_publish(template, error))
        return false;
    reply_json(request->connection, 201,
               json_pack("{ss sO}", "snapshotID", text_at(template, "id"), "names",
                         value_at(template, "names")),
               NULL);
    return true;
}

/* It has its source's rules, and its headers without their values. */
static json_t *start_fork(const struct request *request, const json_t *origin,
                          const struct egress *egress, uint64_t timeout_ms)
{
    static const char *const inherited[] = {"template", "metadata", "auto_pause",
                                            "auto_pause_memory", "auto_resume"};
    AUTO_SANDBOX struct sandbox fork = {0};
    AUTO_JSON json_t *more = json_object();
    struct error error;
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        json_object_set(more, inherited[i], value_at(request->sandbox.entry, inherited[i]));
    if (sandbox_create(&fork, request->server, origin, more, egress, timeout_ms, &error))
        return json_pack("{so}", "sandbox", sandbox_handle(request->server, fork.entry));
    return json_pack("{s{si so}}", "error", "code", error.code == ERROR_BUSY ? 429 : 500, "message",
                     json_text(error.text));
}

bool fork_sandbox(struct request *request, struct error *error)
{
    AUTO_EGRESS struct egress egress = {
        .shown = json_incref(value_at(request->sandbox.entry, "network"))};
    AUTO_JSON json_t *template = NULL;
    long count = value_at(request->body, "count") ? number_at(request->body, "count") : 1;
    uint64_t timeout_ms;
    struct error ignored;
    if (count < 1 || count > FORKS_MAX)
        return fail_as(ERROR_INVALID, error, "count must be from 1 to %d", FORKS_MAX);
    if (!request_timeout(request, &timeout_ms, error) ||
        !narrowing_load(request->sandbox.stored.directory, &egress.narrowing, error) ||
        !(template = take_snapshot(request, "", true, error)))
        return false;
    AUTO_JSON json_t *origin = template_origin_of(template);
    json_t *results = json_array();
    while (count-- > 0)
        json_array_append_new(results, start_fork(request, origin, &egress, timeout_ms));
    (void)!template_remove(text_at(template, "id"), &ignored);
    reply_json(request->connection, 201, results, NULL);
    return true;
}
