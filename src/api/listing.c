/* Lists of sandboxes and of snapshots, with their filters and pages. */
#include "api/form.h"
#include "api/holdings.h"
#include "api/routes.h"
#include "base/units.h"

enum {
    PAGE_MAX = 100
};

/* A row is [key, item]. Keys sort as text, and a page's token is the last one on it, so what comes
 * or goes between two pages shifts nothing. */
static void add_row(json_t *rows, long time_ms, const json_t *entry, json_t *item)
{
    json_array_append_new(
        rows, json_pack("[oo]", json_sprintf("%015ld%s", time_ms, text_at(entry, "id")), item));
}

static int compare_rows(const void *one, const void *other)
{
    return strcmp(text_in(*(json_t *const *)one, 0), text_in(*(json_t *const *)other, 0));
}

static void reply_with_page(struct connection *connection, const json_t *rows)
{
    const char *after = text_at(connection->query, "nextToken"), *last = NULL;
    bool ascends = text_equal(text_at(connection->query, "order"), "asc"), has_more = false;
    size_t limit = strtoul(text_at(connection->query, "limit"), NULL, 10);
    size_t count = json_array_size(rows);
    AUTO_FREE json_t **sorted = allocate(count + 1, sizeof(json_t *));
    json_t *page = json_array();
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(rows, i);
    qsort(sorted, count, sizeof(json_t *), compare_rows);
    for (size_t i = 0; i < count && !has_more; i++) {
        const json_t *row = sorted[ascends ? i : count - 1 - i];
        int order = strcmp(text_in(row, 0), after);
        if (*after && (ascends ? order <= 0 : order >= 0))
            continue;
        has_more = json_array_size(page) == (limit ? MIN(limit, PAGE_MAX) : PAGE_MAX);
        if (!has_more && json_array_append(page, json_array_get(row, 1)) == 0)
            last = text_in(row, 0);
    }
    reply_json(connection, 200, page, has_more ? &(struct field){"X-Next-Token", last} : NULL);
}

/* The filter is a query inside the query, whose names and values the SDKs encode once more. */
static bool has_metadata(const json_t *entry, const json_t *filter)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)filter, name, value) {
        AUTO_BUFFER struct buffer key = {0}, text = {0};
        form_decode(name, strlen(name), false, &key);
        form_decode(text_of(value), json_string_length(value), false, &text);
        const json_t *own = json_object_get(value_at(entry, "metadata"), buffer_text(&key));
        if (!own || !text_equal(text_of(own), buffer_text(&text)))
            return false;
    }
    return true;
}

static bool is_wanted(const json_t *query, const char *name, const char *value)
{
    return !*text_at(query, name) || text_equal(text_at(query, name), value);
}

bool list_sandboxes(struct request *request, struct error *error)
{
    const json_t *query = request->connection->query, *entry;
    const char *wanted = text_at(query, "state"), *after = text_at(query, "startedAfter");
    AUTO_JSON json_t *filter = form_parse_query(text_at(query, "metadata"));
    AUTO_JSON json_t *holdings = holdings_of(request->server, error), *rows = json_array();
    uint64_t since = 0;
    size_t index;
    if (!holdings)
        return false;
    if (*after && !parse_moment(after, &since, error))
        return fail_as(ERROR_INVALID, error, "startedAfter: %s", error->text);
    json_array_foreach (value_at(holdings, "sandboxes"), index, entry) {
        bool runs = flag_at(entry, "runs");
        if ((!*wanted || strstr(wanted, runs ? "running" : "paused")) &&
            (uint64_t)number_at(entry, "started_ms") >= since &&
            is_wanted(query, "template", text_at(entry, "template")) && has_metadata(entry, filter))
            add_row(rows, number_at(entry, "started_ms"), entry,
                    sandbox_detail(request->server, entry, runs));
    }
    reply_with_page(request->connection, rows);
    return true;
}

bool list_snapshots(struct request *request, struct error *error)
{
    const json_t *query = request->connection->query, *entry;
    AUTO_JSON json_t *holdings = holdings_of(request->server, error), *rows = json_array();
    size_t index;
    if (!holdings)
        return false;
    json_array_foreach (value_at(holdings, "templates"), index, entry)
        if (*text_at(entry, "source") && text_equal(text_at(entry, "status"), "ready") &&
            is_wanted(query, "sandboxID", text_at(entry, "source")) &&
            is_wanted(query, "name", text_in(value_at(entry, "names"), 0)))
            add_row(rows, number_at(entry, "created_ms"), entry,
                    json_pack("{ss sO}", "snapshotID", text_at(entry, "id"), "names",
                              value_at(entry, "names")));
    reply_with_page(request->connection, rows);
    return true;
}
