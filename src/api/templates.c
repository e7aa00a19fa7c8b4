#include "api/templates.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <unistd.h>

#include "api/holdings.h"
#include "api/routes.h"
#include "base/units.h"
#include "operations/operations.h"

#define UPLOAD_MAX (4 * GIB)
#define ABANDONED_MS (24 * 60 * 60 * 1000)

enum {
    TEMPLATES_MAX = 1000,
    TEMPLATE_NAME_MAX = 200,
    LOG_PAGE = 100
};

static bool is_ready(const json_t *template)
{
    return text_equal(text_at(template, "status"), "ready");
}

/* Without the tag that is meant when none is given. */
static size_t own_length(const char *name)
{
    return strlen(name) - (text_ends_with(name, ":default") ? strlen(":default") : 0);
}

static bool has_name(const json_t *template, const char *name)
{
    const json_t *names = value_at(template, "names");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (own_length(text_in(names, i)) == own_length(name) &&
            strncmp(text_in(names, i), name, own_length(name)) == 0)
            return true;
    return text_equal(text_at(template, "id"), name);
}

bool template_named(const struct server *server, const char *name, json_t **template,
                    struct error *error)
{
    AUTO_JSON json_t *holdings =
        server->settings->front ? holdings_of(server, error)
                                : json_pack("{so}", "templates", ledger_list(LEDGER_TEMPLATES));
    json_t *each, *found = NULL;
    size_t index;
    json_array_foreach (value_at(holdings, "templates"), index, each)
        if (is_ready(each) && has_name(each, name) &&
            number_at(each, "created_ms") >= number_at(found, "created_ms"))
            found = each;
    *template = json_incref(found);
    return holdings != NULL;
}

bool template_is_base(const struct server *server, const char *name)
{
    return !*name || text_equal(name, "base") || text_equal(name, "e2bdev/base") ||
           text_equal(name, "code-interpreter-v1") ||
           text_equal(name, server->settings->specification.plan.image_name);
}

json_t *template_origin_of(const json_t *template)
{
    json_t *origin = json_pack("{s{}}", "env");
    sandbox_inherit(template, origin);
    json_object_update(value_at(origin, "env"), value_at(template, "env"));
    json_object_set(origin, "snapshot", value_at(template, "id"));
    json_object_set(origin, "template", value_at(template, "id"));
    return origin;
}

json_t *template_image_origin(const struct server *server, const char *name, struct error *error)
{
    const struct sandbox_plan *given = &server->settings->specification.plan;
    const struct strings *patterns = &server->settings->image_patterns;
    bool is_base = template_is_base(server, name);
    bool is_permitted = is_base;
    for (size_t i = 0; i < patterns->count; i++)
        is_permitted |= fnmatch(patterns->items[i], name, 0) == 0;
    if (!is_permitted) {
        (void)fail_as(
            ERROR_NOT_FOUND, error,
            "there is no template '%.200s'; to use an image of that name, the server needs "
            "--allow-image",
            name);
        return NULL;
    }
    return json_pack("{ss ss s{} si sI sI}", "template", *name ? name : "base", "image",
                     is_base ? given->image_name : name, "env", "cpus", given->machine.cpus,
                     "memory", (json_int_t)given->machine.memory, "disk",
                     (json_int_t)given->machine.disk);
}

json_t *template_origin(const struct server *server, const char *name, struct error *error)
{
    AUTO_JSON json_t *template = NULL;
    if (!template_named(server, name, &template, error))
        return NULL;
    return template ? template_origin_of(template) : template_image_origin(server, name, error);
}

/* Its log and its uploads. */
static void remove_files(const char *id, bool with_log)
{
    char path[PATH_MAX];
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    AUTO_CLOSE int folder = ledger_path(LEDGER_TEMPLATES, NULL, NULL, path, &ignored)
                                ? open_directory(AT_FDCWD, path)
                                : -1;
    (void)!list_directory(folder, ".", &names);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], id) && !text_ends_with(names.items[i], ".json") &&
            (with_log || !text_ends_with(names.items[i], ".log")))
            unlinkat(folder, names.items[i], 0);
}

bool template_remove(const char *id, struct error *error)
{
    if (!operation_remove(id, false, error) && error->code != ERROR_NOT_FOUND)
        return false;
    remove_files(id, true);
    ledger_remove(LEDGER_TEMPLATES, id);
    ledger_unlock(id);
    return true;
}

/* Those that failed or lost their maker a day ago; and what `newer`, if given, replaces. */
static void sweep(const json_t *newer)
{
    AUTO_JSON json_t *all = ledger_list(LEDGER_TEMPLATES);
    const json_t *each;
    struct error ignored;
    size_t index;
    json_array_foreach (all, index, each) {
        const char *id = text_at(each, "id");
        bool is_replaced = json_array_size(value_at(each, "names")) > 0 &&
                           json_equal(value_at(each, "names"), value_at(newer, "names")) &&
                           number_at(each, "created_ms") < number_at(newer, "created_ms");
        bool is_old = (uint64_t)number_at(each, "created_ms") + ABANDONED_MS < unix_time_ms();
        if ((is_ready(each) ? is_replaced : is_old) && ledger_lock(id, false) &&
            !template_remove(id, &ignored))
            ledger_unlock(id);
    }
}

json_t *template_new(const char *name, const json_t *tags, struct error *error)
{
    AUTO_JSON json_t *template =
        json_pack("{so s[] ss sI}", "id", ledger_new_id('t'), "names", "status", "waiting",
                  "created_ms", (json_int_t)unix_time_ms());
    json_t *names = value_at(template, "names");
    if (strlen(name) > TEMPLATE_NAME_MAX || json_array_size(tags) > TEMPLATE_NAME_MAX) {
        (void)fail_as(ERROR_INVALID, error, "a name has at most %d bytes, and as many tags",
                      TEMPLATE_NAME_MAX);
        return NULL;
    }
    if (*name && (strchr(name, ':') || json_array_size(tags) == 0))
        json_array_append_new(names, json_string(name));
    for (size_t i = 0; i < json_array_size(tags); i++)
        json_array_append_new(
            names, json_sprintf("%.*s:%s", (int)strcspn(name, ":"), name, text_in(tags, i)));
    sweep(NULL);
    ledger_lock(text_at(template, "id"), true);
    return ledger_add(LEDGER_TEMPLATES, template, TEMPLATES_MAX, error) ? json_incref(template)
                                                                        : NULL;
}

bool template_publish(json_t *template, struct error *error)
{
    json_object_set_new(template, "status", json_string("ready"));
    if (!ledger_write(LEDGER_TEMPLATES, template, error))
        return false;
    ledger_unlock(text_at(template, "id"));
    remove_files(text_at(template, "id"), false);
    sweep(template);
    return true;
}

static bool take_size(const struct request *request, json_t *template, struct error *error)
{
    const struct machine *most = &request->server->settings->specification.plan.machine;
    long cpus = number_at(request->body, "cpuCount"),
         megabytes = number_at(request->body, "memoryMB");
    uint64_t memory = (uint64_t)MIN(MAX(megabytes, 0), (long)(most->memory / MIB)) * MIB;
    json_object_update_new(template,
                           json_pack("{sI sI}", "cpus",
                                     (json_int_t)(cpus > 0 ? MIN(cpus, most->cpus) : most->cpus),
                                     "memory", (json_int_t)(memory ? memory : most->memory)));
    return ledger_write(LEDGER_TEMPLATES, template, error);
}

/* Each build is a template of its own, so one ID serves for both. */
bool request_build(struct request *request, struct error *error)
{
    const char *name = text_at(request->body, *text_at(request->body, "name") ? "name" : "alias");
    if (!*name)
        return fail_as(ERROR_INVALID, error, "a template needs a name");
    AUTO_JSON json_t *template = template_new(name, value_at(request->body, "tags"), error);
    if (!template || !take_size(request, template, error))
        return false;
    const char *id = text_at(template, "id");
    json_t *tags = value_at(request->body, "tags");
    ledger_unlock(id);
    reply_json(request->connection, 202,
               json_pack("{ss ss sb sO sO so}", "templateID", id, "buildID", id, "public", false,
                         "names", value_at(template, "names"), "aliases",
                         value_at(template, "names"), "tags",
                         json_is_array(tags) ? json_incref(tags) : json_array()),
               NULL);
    return true;
}

static json_t *named_build(const struct request *request, struct error *error)
{
    json_t *template = ledger_read(LEDGER_TEMPLATES, request->parameters[0]);
    if (!template)
        (void)fail_as(ERROR_NOT_FOUND, error, "there is no such template");
    return template;
}

static bool check_waiting(const json_t *template, struct error *error)
{
    return template && (text_equal(text_at(template, "status"), "waiting") ||
                        fail_as(ERROR_CONFLICT, error, "that build has begun already"));
}

/* The SDK sends no key with an upload, so its URL has a signature. */
static bool find_upload(const struct request *request, char path[PATH_MAX], char signature[65],
                        struct error *error)
{
    const char *hash = request->parameters[1];
    char suffix[80];
    uint8_t mac[32];
    if (!*hash || hash[strspn(hash, "0123456789abcdef")] ||
        !text_format(suffix, sizeof suffix, ".%s", hash))
        return fail_as(ERROR_INVALID, error, "that is not a hash");
    if (!ledger_path(LEDGER_TEMPLATES, request->parameters[0], suffix, path, error))
        return false;
    INVARIANT(HMAC(EVP_sha256(), request->server->upload_key, sizeof request->server->upload_key,
                   (const uint8_t *)path, strlen(path), mac, NULL));
    text_hex(signature, mac, sizeof mac);
    return true;
}

bool offer_upload(struct request *request, struct error *error)
{
    char path[PATH_MAX], signature[65];
    AUTO_JSON json_t *template = named_build(request, error);
    if (!check_waiting(template, error) || !find_upload(request, path, signature, error))
        return false;
    bool is_secure = request_is_secure(request);
    reply_json(
        request->connection, 201,
        json_pack("{sb so}", "present", path_exists(path), "url",
                  json_sprintf("http%s://%s/uploads/%s/%s?signature=%s", is_secure ? "s" : "",
                               request->connection->head.message.authority, request->parameters[0],
                               request->parameters[1], signature)),
        NULL);
    return true;
}

/* Only a guest ever unpacks it. */
bool take_upload(struct request *request, struct error *error)
{
    static uint8_t bytes[256 * KIB];
    struct connection *connection = request->connection;
    char path[PATH_MAX], partial[PATH_MAX], signature[65];
    ssize_t count;
    if (!find_upload(request, path, signature, error) ||
        !ledger_token_matches(text_at(connection->query, "signature"), signature)) {
        connection->is_last = true;
        reply_error(connection, 401, "that is not the signature of this upload");
        return true;
    }
    AUTO_JSON json_t *template = named_build(request, error);
    if (!check_waiting(template, error))
        return false;
    text_format(partial, sizeof partial, "%s.%d", path, getpid());
    AUTO_CLOSE int file = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_written = file >= 0;
    for (uint64_t total = 0; is_written && total + connection->body_left <= UPLOAD_MAX &&
                             (count = request_read_some(connection, bytes, sizeof bytes)) > 0;
         total += (uint64_t)count)
        is_written = write_all(file, bytes, (size_t)count);
    is_written = is_written && (!connection->body_has_ended || rename(partial, path) == 0);
    if (!is_written)
        error_set_errno(error, "cannot store the upload");
    unlink(partial);
    if (is_written && connection->body_has_ended)
        reply_json(connection, 200, json_object(), NULL);
    else if (is_written)
        reply_error(connection, 413, "the upload is cut short, or over 4 GiB");
    return is_written;
}

/* The builder outlives this connection. It holds the lock for as long as it lives. */
bool start_build(struct request *request, struct error *error)
{
    AUTO_CLOSE int begun = -1, tells = -1;
    char byte;
    AUTO_JSON json_t *template = named_build(request, error);
    if (!check_waiting(template, error))
        return false;
    struct child first = {.pid = make_pipe(&begun, &tells) ? fork() : -1};
    if (first.pid == 0 && fork() == 0) {
        close(request->connection->fd);
        json_object_set_new(template, "status", json_string("building"));
        if (ledger_lock(text_at(template, "id"), false) &&
            ledger_write(LEDGER_TEMPLATES, template, error) && write_all(tells, "", 1))
            builder_run(request->server, template, request->body);
    }
    if (first.pid == 0)
        _exit(0);
    close_fd(&tells);
    if (first.pid < 0 || !child_wait(&first) || read_fully(begun, &byte, 1) != 1)
        return fail(error, "the build did not begin");
    reply_json(request->connection, 202, NULL, NULL);
    return true;
}

static json_t *read_log(const char *id, size_t skipped)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    json_t *entries = json_array();
    if (!ledger_path(LEDGER_TEMPLATES, id, ".log", path, &ignored) ||
        !read_file(path, 64 * MIB, &text, &ignored))
        return entries;
    char *rest = buffer_text(&text);
    for (char *line; (line = strsep(&rest, "\n")) && rest && json_array_size(entries) < LOG_PAGE;)
        if (skipped > 0)
            skipped--;
        else
            json_array_append_new(entries, json_loads(line, 0, NULL));
    return entries;
}

bool report_build(struct request *request, struct error *error)
{
    const char *id = request->parameters[0];
    bool has_no_builder = ledger_lock(id, false);
    AUTO_JSON json_t *template = named_build(request, error);
    ledger_unlock(id);
    if (!template)
        return false;
    bool was_cut = has_no_builder && text_equal(text_at(template, "status"), "building");
    size_t skipped = strtoul(text_at(request->connection->query, "logsOffset"), NULL, 10);
    json_t *report = json_pack("{ss ss ss s[] so}", "templateID", id, "buildID", id, "status",
                               was_cut ? "error" : text_at(template, "status"), "logs",
                               "logEntries", read_log(id, skipped));
    if (was_cut || value_at(template, "reason"))
        json_object_set_new(
            report, "reason",
            json_pack("{ss sO*}", "message",
                      was_cut ? "the build was cut short" : text_at(template, "reason"), "step",
                      value_at(template, "step")));
    reply_json(request->connection, 200, report, NULL);
    return true;
}

bool find_alias(struct request *request, struct error *error)
{
    AUTO_JSON json_t *origin = template_origin(request->server, request->parameters[0], error);
    if (origin)
        reply_json(request->connection, 200,
                   json_pack("{ss sb}", "templateID", text_at(origin, "template"), "public", false),
                   NULL);
    return origin != NULL;
}

bool delete_template(struct request *request, struct error *error)
{
    AUTO_JSON json_t *template = NULL;
    if (!template_named(request->server, request->parameters[0], &template, error))
        return false;
    if (!template)
        return fail_as(ERROR_NOT_FOUND, error, "there is no such snapshot or template");
    if (!template_remove(text_at(template, "id"), error))
        return false;
    reply_json(request->connection, 204, NULL, NULL);
    return true;
}
