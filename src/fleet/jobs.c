#include "fleet/jobs.h"

#include <openssl/evp.h>

#include "base/io.h"
#include "fleet/request.h"

enum {
    DISPATCH_TIMEOUT_MS = 2 * 60 * 1000, /* for a burst of jobs from one machine */
    STOPPING_TIMEOUT_MS = 3000
};

static json_t *dispatch_body(const json_t *payload, const char *tag, struct error *error)
{
    uint8_t encoded[REQUEST_MAX / 3 * 4 + 8];
    AUTO_FREE char *text = json_dumps(payload, JSON_COMPACT);
    if (strlen(text) > REQUEST_MAX) {
        error_set(error,
                  "the command, its options and its input take %zu bytes, and Nomad carries "
                  "%d; send large files with --workspace, or fetch them with --setup",
                  strlen(text), REQUEST_MAX);
        return NULL;
    }
    EVP_EncodeBlock(encoded, (const uint8_t *)text, (int)strlen(text));
    return json_pack("{ss ss*}", "Payload", encoded, "IdPrefixTemplate", tag);
}

json_t *job_dispatch(struct nomad *nomad, const char *parent, const json_t *payload,
                     const char *tag, struct error *error)
{
    uint8_t unique[16];
    char token[2 * sizeof unique + 1];
    AUTO_JSON json_t *body = dispatch_body(payload, tag, error);
    struct nomad_call call = {
        .body = body, .needs = "dispatch-job", .timeout_ms = DISPATCH_TIMEOUT_MS};
    random_fill(unique, sizeof unique);
    text_hex(token, unique, sizeof unique);
    nomad_path(&call, "job", parent, "dispatch");
    /* So that a repeat, after an answer that was lost, starts no second job. */
    nomad_parameter(&call, "idempotency_token", token);
    AUTO_JSON json_t *answer = body ? nomad_ask(nomad, &call, error) : NULL;
    if (*text_at(answer, "DispatchedJobID"))
        return json_incref(value_at(answer, "DispatchedJobID"));
    if (answer)
        error_set(error, "the answer names no job; check that %s is Nomad", nomad->address);
    else if (body && strstr(error->text, "job not found"))
        error_set(error,
                  "Nomad has no job '%s'; register it with `nomad job run sandbox.nomad.hcl`,"
                  " or check --job and NOMAD_NAMESPACE",
                  parent);
    return NULL;
}

json_t *job_read(struct nomad *nomad, const char *job, const char *part, struct error *error)
{
    struct nomad_call call = {.needs = "read-job"};
    nomad_path(&call, "job", job, part);
    return nomad_ask(nomad, &call, error);
}

bool job_is_blocked(struct nomad *nomad, const char *job, struct error *why)
{
    AUTO_JSON json_t *evaluations = job_read(nomad, job, "evaluations", why);
    size_t index;
    const json_t *evaluation;
    json_array_foreach (evaluations, index, evaluation) {
        const json_t *failure = value_at(evaluation, "FailedTGAllocs." SANDBOX_GROUP);
        const char *lacking =
            json_object_iter_key(json_object_iter(value_at(failure, "DimensionExhausted")));
        if (failure && number_at(failure, "NodesExhausted"))
            error_set(why, "room on a node; all that take jobs are out of %s",
                      lacking ? lacking : "it");
        else if (failure)
            error_set(why, "a node that has the fixes and is not quarantined; see `bulkhead fleet "
                           "status`");
        if (failure)
            return true;
    }
    return false;
}

bool job_stop(struct nomad *nomad, const char *job, struct error *error)
{
    struct nomad_call call = {
        .method = "DELETE", .needs = "submit-job", .timeout_ms = STOPPING_TIMEOUT_MS};
    nomad_path(&call, "job", job, NULL);
    return nomad_tell(nomad, &call, error);
}

const json_t *allocation_latest(const json_t *allocations)
{
    const json_t *each, *latest = NULL;
    size_t index;
    json_array_foreach (allocations, index, each)
        if (number_at(each, "CreateIndex") >= number_at(latest, "CreateIndex"))
            latest = each;
    return latest;
}

bool allocation_is_alive(const json_t *allocation)
{
    return text_matches(text_at(allocation, "ClientStatus"), "^(pending|running)$", NULL);
}

const char *allocation_last_failure(const json_t *allocation)
{
    const char *name, *found = "";
    const json_t *state, *event;
    size_t index;
    json_object_foreach (value_at(allocation, "TaskStates"), name, state)
        json_array_foreach (value_at(state, "Events"), index, event)
            if (text_matches(text_at(event, "Type"), "Fail|Terminated", NULL))
                found = text_at(event, "DisplayMessage");
    return found;
}
