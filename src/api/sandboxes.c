/* The control plane's calls on one sandbox. */
#include <time.h>

#include "api/calls.h"
#include "api/templates.h"
#include "base/units.h"
#include "operations/operations.h"

#define TIMEOUT_MAX_SECONDS (366 * 24 * 60 * 60)

bool request_timeout(const struct request *request, uint64_t *timeout_ms, struct error *error)
{
    const json_t *given = value_at(request->body, "timeout");
    double seconds = json_is_number(given) ? json_number_value(given) : -1;
    *timeout_ms = DEFAULT_TIMEOUT_MS;
    if (!given || json_is_null(given))
        return true;
    if (seconds < 0 || seconds > TIMEOUT_MAX_SECONDS)
        return fail_as(ERROR_INVALID, error, "timeout is in seconds, and at most a year");
    *timeout_ms = (uint64_t)(seconds * 1000);
    return true;
}

static json_t *identity(const struct server *server, const json_t *entry)
{
    return json_pack("{ss ss ss ss so}", "sandboxID", text_at(entry, "id"), "templateID",
                     text_at(entry, "template"), "clientID", "bulkhead", "envdVersion",
                     ENVD_VERSION, "domain", server_domain(server));
}

json_t *sandbox_handle(const struct server *server, const json_t *entry)
{
    json_t *handle = identity(server, entry);
    json_object_set(handle, "envdAccessToken", value_at(entry, "token"));
    json_object_set(handle, "trafficAccessToken", value_at(entry, "traffic_token"));
    return handle;
}

json_t *sandbox_detail(const struct server *server, const json_t *entry, bool runs)
{
    json_t *detail = identity(server, entry);
    json_object_update_new(
        detail, json_pack("{ss ss sI sI sI ss sO* sO* s{sb ss}}", "startedAt",
                          format_moment((uint64_t)number_at(entry, "started_ms")).text, "endAt",
                          format_moment((uint64_t)number_at(entry, "deadline_ms")).text, "cpuCount",
                          (json_int_t)number_at(entry, "cpus"), "memoryMB",
                          (json_int_t)(number_at(entry, "memory") >> 20), "diskSizeMB",
                          (json_int_t)(number_at(entry, "disk") >> 20), "state",
                          runs ? "running" : "paused", "metadata", value_at(entry, "metadata"),
                          "network", value_at(entry, "network"), "lifecycle", "autoResume",
                          flag_at(entry, "auto_resume"), "onTimeout",
                          flag_at(entry, "auto_pause") ? "pause" : "kill"));
    return detail;
}

static bool check_texts(const json_t *body, const char *name, struct error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach (value_at(body, name), key, value)
        if (!json_is_string(value) || !*key || (text_equal(name, "envVars") && strchr(key, '=')))
            return fail_as(ERROR_INVALID, error,
                           "%s: '%.100s' needs a name, and a text as its value", name, key);
    return json_dumpb(value_at(body, name), NULL, 0, JSON_ENCODE_ANY) <= MIB ||
           fail_as(ERROR_INVALID, error, "%s is over 1 MiB", name);
}

static bool check_creation(const json_t *body, struct error *error)
{
    if (json_array_size(value_at(body, "volumeMounts")) || json_object_size(value_at(body, "iam")))
        return fail_as(ERROR_INVALID, error, "volumeMounts and iam are not served by Bulkhead");
    return check_texts(body, "envVars", error) && check_texts(body, "metadata", error);
}

bool create_sandbox(struct request *request, struct error *error)
{
    const json_t *body = request->body;
    AUTO_EGRESS struct egress egress = {0};
    AUTO_JSON json_t *origin = NULL;
    uint64_t timeout_ms;
    if (!check_creation(body, error) || !request_timeout(request, &timeout_ms, error) ||
        !egress_translate(value_at(body, "network"),
                          json_is_false(value_at(body, "allow_internet_access")), &egress, error) ||
        !(origin = template_origin(request->server, text_at(body, "templateID"), error)))
        return false;
    json_object_update(value_at(origin, "env"), value_at(body, "envVars"));
    AUTO_JSON json_t *more =
        json_pack("{s{} sb sb sb}", "metadata", "auto_pause", flag_at(body, "autoPause"),
                  "auto_pause_memory", !json_is_false(value_at(body, "autoPauseMemory")),
                  "auto_resume", flag_at(body, "autoResume.enabled"));
    json_object_update(value_at(more, "metadata"), value_at(body, "metadata"));
    if (!sandbox_create(&request->sandbox, request->server, origin, more, &egress, timeout_ms,
                        error))
        return false;
    reply_json(request->connection, 201, sandbox_handle(request->server, request->sandbox.entry),
               NULL);
    return true;
}

bool describe_sandbox(struct request *request, struct error *error)
{
    (void)error;
    const struct sandbox *sandbox = &request->sandbox;
    json_t *detail = sandbox_detail(request->server, sandbox->entry, sandbox_runs(sandbox));
    json_object_set(detail, "envdAccessToken", value_at(sandbox->entry, "token"));
    reply_json(request->connection, 200, detail, NULL);
    return true;
}

static bool reply_with_nothing(struct request *request)
{
    reply_json(request->connection, 204, NULL, NULL);
    return true;
}

bool kill_sandbox(struct request *request, struct error *error)
{
    return sandbox_kill(request->parameters[0], error) && reply_with_nothing(request);
}

static bool check_runs(const struct request *request, struct error *error)
{
    return sandbox_runs(&request->sandbox) ||
           fail_as(ERROR_CONFLICT, error, "the sandbox is paused; connect to it first");
}

bool set_timeout(struct request *request, struct error *error)
{
    uint64_t timeout_ms;
    return request_timeout(request, &timeout_ms, error) && check_runs(request, error) &&
           sandbox_set_timeout(&request->sandbox, timeout_ms, error) && reply_with_nothing(request);
}

bool connect_sandbox(struct request *request, struct error *error)
{
    uint64_t timeout_ms;
    bool ran = sandbox_runs(&request->sandbox);
    bool boots = !ran && json_is_false(value_at(request->body, "memory"));
    if (!request_timeout(request, &timeout_ms, error) ||
        (boots && !sandbox_pause(&request->sandbox, false, error)) ||
        !sandbox_resume(&request->sandbox, timeout_ms, error))
        return false;
    reply_json(request->connection, ran ? 200 : 201,
               sandbox_handle(request->server, request->sandbox.entry), NULL);
    return true;
}

bool pause_sandbox(struct request *request, struct error *error)
{
    return check_runs(request, error) &&
           sandbox_pause(&request->sandbox, !json_is_false(value_at(request->body, "memory")),
                         error) &&
           reply_with_nothing(request);
}

/* The CA can vouch only for the names that it was made with, so other headers need another run. */
bool set_network(struct request *request, struct error *error)
{
    static const char *const kept[] = {"allowPublicTraffic", "maskRequestHost"};
    struct sandbox *sandbox = &request->sandbox;
    AUTO_EGRESS struct egress egress = {0};
    AUTO_JSON json_t *before = NULL;
    uint64_t deadline = (uint64_t)number_at(sandbox->entry, "deadline_ms"), now = unix_time_ms();
    if (!check_runs(request, error) ||
        !egress_translate(request->body,
                          json_is_false(value_at(request->body, "allow_internet_access")), &egress,
                          error) ||
        !narrowing_load(sandbox->stored.directory, &before, error) ||
        !operation_narrow(&sandbox->stored, egress.narrowing, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (value_at(value_at(sandbox->entry, "network"), kept[i]))
            json_object_set(egress.shown, kept[i],
                            value_at(value_at(sandbox->entry, "network"), kept[i]));
    json_object_set(sandbox->entry, "network", egress.shown);
    if (!json_equal(value_at(before, "headers"), value_at(egress.narrowing, "headers")) &&
        (!sandbox_pause(sandbox, true, error) ||
         !sandbox_resume(sandbox, MAX(deadline, now) - now, error))) {
        struct error ignored;
        json_object_set(egress.narrowing, "headers", value_at(before, "headers"));
        (void)!operation_narrow(&sandbox->stored, egress.narrowing, &ignored);
        return false;
    }
    return operation_set_header_values(&sandbox->stored, egress.values, error) &&
           ledger_write(LEDGER_SANDBOXES, sandbox->entry, error) && reply_with_nothing(request);
}

/* No history is kept, so the only sample is of now. */
bool send_metrics(struct request *request, struct error *error)
{
    enum {
        SLACK_SECONDS = 5
    };
    (void)error;
    const json_t *query = request->connection->query;
    const char *end = text_at(query, "end");
    long now = time(NULL);
    AUTO_STRINGS struct strings words = {0};
    if (!sandbox_runs(&request->sandbox) ||
        strtol(text_at(query, "start"), NULL, 10) > now + SLACK_SECONDS ||
        (*end && strtol(end, NULL, 10) < now - SLACK_SECONDS)) {
        reply_json(request->connection, 200, json_array(), NULL);
        return true;
    }
    call_begin_words(request, "metrics", "root", &words);
    call_relay(request, call_open(request, &words), "application/json");
    return true;
}
