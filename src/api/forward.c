/* A front's routes: each request goes to the task that holds what it names, or to a new one. */
#include <strings.h>

#include "api/behind_front.h"
#include "api/nodes_answer.h"
#include "api/routes.h"
#include "api/templates.h"

enum answer_kind {
    OF_CONTROL_PLANE,
    OF_DATA_PLANE,
    OF_GUEST, /* from its own server, under its own name */
};

static bool goes_on(const char *name)
{
    return strcasecmp(name, "x-api-key") != 0 && strcasecmp(name, "expect") != 0 &&
           strcasecmp(name, "x-forwarded-proto") != 0;
}

/* Only a route that needs the key has had its body read, and the key has been checked by then. */
static void write_request(const struct request *request, struct buffer *out)
{
    struct http1_head head = request->connection->head;
    AUTO_BUFFER struct buffer fields = {0}, body = {0};
    for (struct field field; fields_next(&head.message.fields, &field);)
        if (goes_on(field.name))
            fields_add(&fields, field.name, field.value);
    if (request_is_secure(request))
        fields_add(&fields, "X-Forwarded-Proto", "https");
    if (request->body) {
        fields_add(&fields, "X-API-Key", FRONTS_WORD);
        json_serialise(request->body, false, &body);
        head.is_chunked = false;
        head.message.has_body = head.message.has_length = true;
        head.message.length = body.length;
    }
    head.message.fields = fields_of(&fields);
    http1_write_head(out, &head.message, head.is_chunked, true);
    buffer_append(out, buffer_text(&body), body.length);
}

static bool forward(struct request *request, const char *scope, enum answer_kind kind,
                    struct error *error)
{
    struct connection *connection = request->connection;
    struct front *front = request->server->settings->front;
    AUTO_JSON json_t *domain = server_domain(request->server);
    AUTO_JSON json_t *uploads =
        json_sprintf("http%s://%s/uploads/", request_is_secure(request) ? "s" : "",
                     connection->head.message.authority);
    struct nodes_answer answer = {
        .relay = {.connection = connection,
                  .upstream = front->open_task(front, scope, error),
                  .take_answer = kind == OF_GUEST ? NULL : nodes_answer_take},
        .scope = kind == OF_CONTROL_PLANE ? scope : NULL,
        .domain = text_of(domain),
        .upload_url = text_of(uploads)};
    if (answer.relay.upstream >= 0) {
        write_request(request, &answer.relay.unsent);
        relay_run(&answer.relay);
        if (kind != OF_GUEST || !answer.relay.has_answered)
            nodes_answer_finish(&answer);
    }
    front->close_task(front);
    return answer.relay.upstream >= 0;
}

static bool forward_to(struct request *request, const char *id, enum answer_kind kind,
                       struct error *error)
{
    char scope[SCOPE_SIZE];
    return (scope_of_id(id, scope) ||
            fail_as(ERROR_NOT_FOUND, error, "The sandbox was not found")) &&
           forward(request, scope, kind, error);
}

bool forward_to_sandbox(struct request *request, const char *id, bool is_guests_port,
                        struct error *error)
{
    return forward_to(request, id, is_guests_port ? OF_GUEST : OF_DATA_PLANE, error);
}

bool forward_by_id(struct request *request, struct error *error)
{
    return forward_to(request, request->parameters[0], OF_CONTROL_PLANE, error);
}

bool forward_metrics(struct request *request, struct error *error)
{
    return forward_to(request, request->parameters[0], OF_DATA_PLANE, error);
}

/* So that a program's clean-up does not fail over a sandbox that is lost. */
bool forward_kill(struct request *request, struct error *error)
{
    if (forward_by_id(request, error))
        return true;
    if (error->code == ERROR_LOST)
        error->code = ERROR_NOT_FOUND;
    return false;
}

/* Sets `scope` to that of the template's task, or to "". An ID needs no search, and is then
 * reported as lost if it is. */
static bool find_holder(const struct request *request, const char *name, char scope[SCOPE_SIZE],
                        struct error *error)
{
    AUTO_JSON json_t *template = NULL;
    if (scope_of_id(name, scope))
        return true;
    if (!template_named(request->server, name, &template, error))
        return false;
    if (!scope_of_id(text_at(template, "id"), scope))
        *scope = '\0';
    return true;
}

static bool forward_to_holder_or_new_task(struct request *request, char scope[SCOPE_SIZE],
                                          struct error *error)
{
    struct front *front = request->server->settings->front;
    return (*scope || front->place(front, scope, error)) &&
           forward(request, scope, OF_CONTROL_PLANE, error);
}

/* The base image is by far the most usual, and is spared the search. */
bool forward_creation(struct request *request, struct error *error)
{
    const char *name = text_at(request->body, "templateID");
    char scope[SCOPE_SIZE] = "";
    if (!template_is_base(request->server, name) && !find_holder(request, name, scope, error))
        return false;
    AUTO_JSON json_t *image = *scope ? NULL : template_image_origin(request->server, name, error);
    return (*scope || image) && forward_to_holder_or_new_task(request, scope, error);
}

/* It goes where its namesake is, which it will replace. */
bool forward_build(struct request *request, struct error *error)
{
    const char *name = text_at(request->body, *text_at(request->body, "name") ? "name" : "alias");
    char scope[SCOPE_SIZE];
    if (template_is_base(request->server, name))
        return fail_as(ERROR_INVALID, error,
                       "on a fleet, that name always means the server's --image");
    return find_holder(request, name, scope, error) &&
           forward_to_holder_or_new_task(request, scope, error);
}

bool forward_deletion(struct request *request, struct error *error)
{
    char scope[SCOPE_SIZE];
    return find_holder(request, request->parameters[0], scope, error) &&
           (*scope || fail_as(ERROR_NOT_FOUND, error, "there is no such snapshot or template")) &&
           forward(request, scope, OF_CONTROL_PLANE, error);
}
