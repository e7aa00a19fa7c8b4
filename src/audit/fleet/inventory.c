#include "audit/fleet/inventory.h"

#include <ctype.h>
#include <fnmatch.h>

#include "audit/json_files.h"
#include "audit/kernel/verdict.h"

enum {
    FILE_MAX = 16 * MIB,
    PATTERNS_MAX = 2000,
    NAME_LENGTH_MAX = 255
};

const char *inventory_field(const char *heading)
{
    static const char *const fields[][2] = {
        {"platform", " platform name cluster "},
        {"hosts", " hosts host hostname hostnames "},
        {"owner", " owner owners responsible "},
        {"os", " os operatingsystem hostos "},
        {"virtualisation", " virtualisation virtualization hypervisor vmm "},
        {"kernel_package", " kernelpackage kernel "},
        {"update_procedure", " updateprocedure updates procedure "},
        {"provider", " provider "},
        {"statement", " statement providerstatement statementtext providerstatementtext "},
        {"statement_date", " statementdate providerstatementdate "},
        {"statement_status", " statementstatus providerstatementstatus "},
        {"statement_cves", " statementcves statementcve providerstatementcves providerstatementcve "
                           "cves cve "}};
    char word[48] = " ";
    size_t length = 1;
    for (; *heading && length < sizeof word - 2; heading++)
        if (isalnum((unsigned char)*heading))
            word[length++] = (char)tolower((unsigned char)*heading);
    word[length] = ' ';
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (strstr(fields[i][1], word))
            return fields[i][0];
    return NULL;
}

/* Makes a JSON entry look like a row of CSV. */
static bool flatten(const json_t *entry, const char *prefix, json_t *row, struct error *error)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)entry, key, value) {
        char heading[96];
        AUTO_BUFFER struct buffer joined = {0};
        text_format(heading, sizeof heading, "%s%s", prefix, key);
        const char *field = inventory_field(heading);
        if (!field || json_is_null(value))
            continue;
        if (json_is_object(value) && !*prefix && text_equal(field, "statement")) {
            if (!flatten(value, "statement", row, error))
                return false;
            continue;
        }
        bool is_list = json_is_array(value);
        for (size_t i = 0; i < json_array_size(value); i++)
            is_list &= json_is_string(json_array_get(value, i));
        if (!is_list && !json_is_string(value))
            return fail(error, "\"%.40s\" must be a string or a list of strings", key);
        AUTO_FREE char *text =
            copy_string(is_list ? join_words(value, ", ", &joined) : json_string_value(value));
        put_text(row, field, text_trim(text));
    }
    return json_is_object(entry) || fail(error, "it is not an object");
}

static json_t *rows_from_json(const struct buffer *text, struct error *error)
{
    AUTO_JSON json_t *document = json_from_text(text, error);
    AUTO_JSON json_t *rows = json_array();
    if (!document)
        return NULL;
    const json_t *entries = json_is_array(document) ? document : value_at(document, "platforms");
    const json_t *schema = value_at(document, "schema");
    bool is_ours = !schema || json_number_value(schema) == JSON_SCHEMA ||
                   text_equal(text_at(document, "schema"), "1");
    if (!json_is_array(entries) || !is_ours) {
        error_set(error, "it must be {\"schema\": 1, \"platforms\": [...]}, or that list alone");
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *row = json_object();
        json_array_append_new(rows, row);
        put_format(row, "place", "entry %zu", i + 1);
        if (!flatten(json_array_get(entries, i), "", row, error)) {
            error_set(error, "entry %zu: %s", i + 1, error->text);
            return NULL;
        }
    }
    return json_incref(rows);
}

static char *lowered(const char *text)
{
    char *copy = copy_string(text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static bool read_statement(json_t *row, struct error *error)
{
    struct date date;
    struct match id;
    enum status status;
    if (value_at(row, "statement_date")) {
        if (!date_parse(text_at(row, "statement_date"), &date, error))
            return false;
        put_text(row, "statement_date", date.text);
    }
    AUTO_FREE char *said = lowered(text_at(row, "statement_status"));
    for (char *at = said; (at = strpbrk(at, " _"));)
        *at = '-';
    if (*said && !status_parse(said, &status))
        return fail(error,
                    "the statement's status '%.40s' must be fixed, affected, not-affected "
                    "or unknown",
                    text_at(row, "statement_status"));
    put_text(row, "statement_status", said);
    json_t *cves = json_array();
    const char *named =
        text_at(row, value_at(row, "statement_cves") ? "statement_cves" : "statement");
    for (; (named = strcasestr(named, "CVE-")); named++)
        if (text_matches(named + 4, "^[0-9]{4}-[0-9]{4,}", &id))
            add_format(cves, "CVE-%s", id.group[0]);
    json_object_set_new(row, "statement_cves", cves);
    return true;
}

static bool read_hosts(struct inventory *inventory, json_t *row, struct error *error)
{
    AUTO_FREE char *names = lowered(text_at(row, "hosts"));
    char *rest = names;
    json_t *hosts = json_array();
    json_object_set_new(row, "hosts", hosts);
    for (const char *name; (name = strsep(&rest, " ,;|\t\r\n"));) {
        json_t *index = strpbrk(name, "*?[") ? inventory->patterns : inventory->by_host;
        const json_t *earlier = json_object_get(index, name);
        if (!*name || earlier == row)
            continue;
        if (earlier)
            return fail(error, "the host %.80s is in %s too; list it once", name,
                        text_at(earlier, "place"));
        if (strlen(name) > NAME_LENGTH_MAX)
            return fail(error, "a host's name may have %d bytes; shorten %.40s...", NAME_LENGTH_MAX,
                        name);
        json_object_set(index, name, row);
        if (json_object_size(inventory->patterns) > PATTERNS_MAX)
            return fail(error, "%d names may have wildcards; write more of them out", PATTERNS_MAX);
        add_format(hosts, "%s", name);
    }
    return true;
}

bool inventory_read(const char *path, struct inventory *inventory, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    *inventory = (struct inventory){NULL, json_object(), json_object()};
    if (!text_file_read(path, FILE_MAX, &text, error))
        return false;
    if (memchr(buffer_text(&text), '\0', text.length))
        return fail(error, "%s is not text; save it as CSV or JSON", path);
    if (!text_decode_legacy(&text, error))
        return fail(error, "%s: %s", path, error->text);
    char first = buffer_text(&text)[strspn(buffer_text(&text), " \t\r\n")];
    inventory->platforms = first == '{' || first == '[' || is_json_name(path)
                               ? rows_from_json(&text, error)
                               : inventory_rows_from_csv(&text, error);
    if (!inventory->platforms)
        return fail(error, "%s: %s", path, error->text);
    size_t index;
    json_t *row;
    json_array_foreach (inventory->platforms, index, row) {
        /* A spreadsheet's ways of leaving a cell empty must not count as an owner. */
        AUTO_FREE char *owner = lowered(text_at(row, "owner"));
        if (strlen(owner) < 8 &&
            text_matches(owner, "^(-+|\\?+|#?n/?a|none|null|tb[acd]|unknown)$", NULL))
            json_object_del(row, "owner");
        if (!read_statement(row, error) || !read_hosts(inventory, row, error))
            return fail(error, "%s, %s: %s", path, text_at(row, "place"), error->text);
    }
    return true;
}

void inventory_free(struct inventory *inventory)
{
    json_decref(inventory->platforms);
    json_decref(inventory->by_host);
    json_decref(inventory->patterns);
}

const json_t *inventory_find(const struct inventory *inventory, const char *host,
                             const char **listed_as)
{
    AUTO_FREE char *name = lowered(host);
    const char *pattern;
    const json_t *platform;
    void *place = json_object_iter_at(inventory->by_host, name);
    if (!place) {
        AUTO_FREE char *short_name = copy_string(name);
        short_name[strcspn(short_name, ".")] = '\0';
        place = json_object_iter_at(inventory->by_host, short_name);
    }
    *listed_as = place ? json_object_iter_key(place) : "";
    if (place)
        return json_object_iter_value(place);
    json_object_foreach (inventory->patterns, pattern, platform)
        if (fnmatch(pattern, name, 0) == 0) {
            *listed_as = pattern;
            return platform;
        }
    return NULL;
}
