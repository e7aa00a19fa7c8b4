/* OSV, as Debian, Ubuntu, AlmaLinux and Rocky Linux publish it. */
#include <ctype.h>

#include "audit/advisories/import.h"
#include "audit/kernel/versions.h"

static const struct ecosystem {
    const char *prefix, *vendor, *name;
    bool rpm;
} ecosystems[] = {{"Debian:", "debian", "Debian", false},
                  {"Ubuntu:", "ubuntu", "Ubuntu", false},
                  {"AlmaLinux:", "almalinux", "AlmaLinux", true},
                  {"Rocky Linux:", "rocky", "Rocky Linux", true}};

static const struct ecosystem *kernel_ecosystem(const json_t *affected)
{
    const char *package = text_at(affected, "package.name");
    for (size_t i = 0; i < COUNT_OF(ecosystems); i++)
        if (text_starts_with(text_at(affected, "package.ecosystem"), ecosystems[i].prefix) &&
            (ecosystems[i].rpm ? text_equal(package, "kernel") || text_equal(package, "kernel-rt")
                               : is_debian_kernel(package)))
            return &ecosystems[i];
    return NULL;
}

static void add_ids(json_t *ids, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (is_cve_id(text_in(list, i)))
            json_object_set_new(ids, text_in(list, i), json_true());
}

/* "related" can name other flaws, so it counts only where nothing better is given. */
static json_t *flaws_of(const json_t *document)
{
    json_t *ids = json_object();
    const char *own = strstr(text_at(document, "id"), "CVE-");
    if (own && is_cve_id(own)) {
        json_object_set_new(ids, own, json_true());
        return ids;
    }
    add_ids(ids, value_at(document, "upstream"));
    add_ids(ids, value_at(document, "aliases"));
    if (!json_object_size(ids))
        add_ids(ids, value_at(document, "related"));
    const json_t *references = json_object_size(ids) ? NULL : value_at(document, "references");
    for (size_t i = 0; i < json_array_size(references); i++) {
        const char *last = path_last(text_at(json_array_get(references, i), "url"));
        if (is_cve_id(last))
            json_object_set_new(ids, last, json_true());
    }
    return ids;
}

/* Ubuntu's patterns are Perl's; only what they are known to use is translated. */
static json_t *live_patch_of(const char *pattern, const char *id)
{
    AUTO_BUFFER struct buffer posix = {0};
    bool in_brackets = false;
    if (strlen(pattern) > 200 || strchr(pattern, '{') || !text_starts_with(id, "LSN-"))
        return NULL;
    for (const char *at = pattern; *at; at++) {
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        if (text_starts_with(at, "\\d")) {
            buffer_append(&posix, in_brackets ? "0-9" : "[0-9]", in_brackets ? 3 : 5);
            at++;
        } else if (*at == '\\') {
            return NULL;
        } else {
            buffer_append(&posix, at, 1);
            at += text_starts_with(at, "(?:") ? 2 : 0;
        }
    }
    return json_pack("{ss sI}", "module", buffer_text(&posix), "from",
                     (json_int_t)strtol(id + 4, NULL, 10));
}

typedef int version_order(const char *one, const char *other);

/* Of the events of one kind, which may come in any order: the highest for a `sign` of 1, and the
 * lowest for -1. Or `best`, if none beats it. */
static const char *extreme(const json_t *range, const char *kind, version_order *compare, int sign,
                           const char *best)
{
    size_t index;
    const json_t *event;
    json_array_foreach (value_at(range, "events"), index, event) {
        const char *version = text_at(event, kind);
        if (*version && (!*best || sign * compare(version, best) > 0))
            best = version;
    }
    return best;
}

/* A listed version is affected, whatever the ranges say. */
static void read_versions(const json_t *affected, json_t *statement, version_order *compare)
{
    const json_t *versions = value_at(affected, "versions");
    const char *introduced = text_at(statement, "introduced"), *fixed = text_at(statement, "fixed");
    const char *status = text_at(statement, "status");
    bool has_range = *fixed || text_equal(status, "affected");
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const char *version = text_in(versions, i);
        if (!has_range || (*fixed && compare(version, fixed) >= 0) ||
            (*introduced && compare(version, introduced) < 0))
            add_format(list_at(statement, "not_fixed"), "%s", without_epoch(version));
    }
}

/* Several ranges are taken as one, from the first start to the last end, which errs to affected.
 * So does an end that is no fix: `last_affected` or `limit`. */
static void read_ranges(const json_t *affected, json_t *statement)
{
    version_order *compare = kernel_ecosystem(affected)->rpm ? compare_rpm : compare_deb;
    const char *introduced = "", *fixed = "";
    bool is_open = false;
    size_t index;
    const json_t *range;
    json_array_foreach (value_at(affected, "ranges"), index, range) {
        if (!text_equal(text_at(range, "type"), "ECOSYSTEM"))
            continue;
        const char *last_start = extreme(range, "introduced", compare, 1, "");
        const char *last_end = extreme(range, "fixed", compare, 1, "");
        is_open |= *last_start && (!*last_end || compare(last_start, last_end) > 0);
        introduced = extreme(range, "introduced", compare, -1, introduced);
        fixed = extreme(range, "fixed", compare, 1, fixed);
    }
    if (is_open)
        fixed = "";
    if (!text_equal(introduced, "0"))
        put_text(statement, "introduced", introduced);
    if (text_equal(fixed, "0"))
        put_text(statement, "status", "not-affected");
    else
        put_text(statement, "status", *fixed ? "fixed" : *introduced ? "affected" : "unknown");
    put_text(statement, "fixed", text_equal(fixed, "0") ? "" : fixed);
    read_versions(affected, statement, compare);
}

static void add_statement(json_t *record, const json_t *affected, const char *id)
{
    const char *place = text_at(affected, "package.ecosystem");
    const char *pattern = text_at(affected, "ecosystem_specific.module_name_regex");
    char release[32];
    while (*place && !(place[0] == ':' && isdigit((unsigned char)place[1])))
        place++;
    place += *place == ':';
    text_format(release, sizeof release, "%.*s", (int)strcspn(place, ":"), place);
    /* A live patch's notice says nothing about which packages have the fix. */
    json_t *live_patch = live_patch_of(pattern, id);
    if (text_starts_with(id, "LSN-") && (!*pattern || !live_patch)) {
        json_decref(live_patch);
        return;
    }
    json_t *statement =
        record_add_statement(record, release, text_at(affected, "package.name"), "", "");
    if (live_patch)
        json_object_set_new(statement, "live_patch", live_patch);
    else
        read_ranges(affected, statement);
}

static void read_severity(json_t *record, const json_t *document, const json_t *affected,
                          const struct ecosystem *ecosystem)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (value_at(value_at(affected, "severity") ? affected : document, "severity"),
                        index, entry)
        if (text_equal(text_at(entry, "type"), "Ubuntu"))
            record_add_severity(record, "Ubuntu", text_at(entry, "score"), NULL);
    record_add_severity(record, ecosystem->name, text_at(affected, "ecosystem_specific.urgency"),
                        NULL);
    record_add_severity(record, ecosystem->name,
                        text_at(affected, "ecosystem_specific.ubuntu_priority"), NULL);
}

bool read_osv(struct import *import, const json_t *document, struct error *error)
{
    AUTO_JSON json_t *record = NULL;
    const char *id = text_at(document, "id"), *cve;
    size_t index;
    const json_t *affected, *unused;
    json_array_foreach (value_at(document, "affected"), index, affected) {
        const struct ecosystem *ecosystem = kernel_ecosystem(affected);
        if (ecosystem && !record)
            record = record_new(import, "", ecosystem->vendor, id, text_at(document, "modified"));
        /* A withdrawn record is kept empty, so that it replaces what it once said. */
        if (!ecosystem || value_at(document, "withdrawn") ||
            !text_equal(ecosystem->vendor, text_at(record, "origin")))
            continue;
        add_statement(record, affected, id);
        read_severity(record, document, affected, ecosystem);
    }
    bool names_kernel = record != NULL;
    if (!names_kernel)
        record = record_new(import, "", "", id, text_at(document, "modified"));
    AUTO_JSON json_t *flaws = flaws_of(document);
    json_object_foreach (flaws, cve, unused) {
        put_text(record, "cve", cve);
        if (!(names_kernel ? record_keep : record_take_back)(import, record, error))
            return false;
    }
    return true;
}
