#include "audit/advisories/import.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/embedded.h"
#include "audit/json_files.h"

void import_open(struct import *import, struct store *store)
{
    *import = (struct import){
        .store = store, .interface_map = json_loads((const char *)embedded_interfaces, 0, NULL)};
    INVARIANT(import->interface_map);
}

void import_close(struct import *import)
{
    json_decref(import->interface_map);
}

bool is_cve_id(const char *text)
{
    static const char digits[] = "0123456789";
    if (!text_starts_with(text, "CVE-") || strspn(text + 4, digits) != 4 || text[8] != '-')
        return false;
    size_t length = strspn(text + 9, digits);
    return length >= 4 && length <= 19 && !text[9 + length];
}

bool is_debian_kernel(const char *source_package)
{
    static const char *const others[] = {"linux-firmware",  "linux-base", "linux-atm",
                                         "linux-ftpd",      "linux-meta", "linux-signed",
                                         "linux-restricted"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_starts_with(source_package, others[i]))
            return false;
    return text_equal(source_package, "linux") || text_starts_with(source_package, "linux-");
}

json_t *record_new(const struct import *import, const char *cve, const char *origin,
                   const char *document, const char *timestamp)
{
    struct date date = date_from_timestamp(timestamp);
    return json_pack("{ss ss ss ss}", "cve", cve, "origin", origin, "document", document, "date",
                     *date.text ? date.text : import->date.text);
}

json_t *record_add_statement(json_t *record, const char *release, const char *package,
                             const char *status, const char *fixed)
{
    json_t *statement = json_object();
    put_text(statement, "release", release);
    put_text(statement, "package", package);
    put_text(statement, "status", status);
    put_text(statement, "fixed", fixed);
    json_array_append_new(list_at(record, "statements"), statement);
    return statement;
}

void record_add_severity(json_t *record, const char *by, const char *rating, const json_t *score)
{
    if (!*rating || text_equal(rating, "not yet assigned") || value_at(record, "severities"))
        return;
    json_t *severity = json_pack("{ss ss}", "by", by, "rating", rating);
    if (json_is_number(score))
        put_format(severity, "score", "%.1f", json_number_value(score));
    json_array_append_new(list_at(record, "severities"), severity);
}

bool record_keep(struct import *import, const json_t *record, struct error *error)
{
    if (!is_cve_id(text_at(record, "cve")))
        return fail(error, "'%.40s' is not a CVE id", text_at(record, "cve"));
    import->records++;
    return store_put(import->store, record, error);
}

bool record_take_back(struct import *import, const json_t *record, struct error *error)
{
    const char *values[] = {text_at(record, "cve"), text_at(record, "document"),
                            text_at(record, "date"), NULL};
    return store_query(import->store,
                       "DELETE FROM records WHERE cve = ? AND document = ? AND date <= ?", values,
                       NULL, error);
}

static bool read_kev(struct import *import, const json_t *document, struct error *error)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (value_at(document, "vulnerabilities"), index, entry) {
        if (strcasecmp(text_at(entry, "vendorProject"), "Linux") != 0 &&
            !strcasestr(text_at(entry, "product"), "Linux Kernel") &&
            !(text_equal(text_at(entry, "vendorProject"), "Android") &&
              strcasestr(text_at(entry, "product"), "Kernel")))
            continue;
        AUTO_JSON json_t *record = record_new(import, text_at(entry, "cveID"), "kev", "CISA KEV",
                                              text_at(document, "dateReleased"));
        json_t *claim = json_pack("{ss sb}", "by", "CISA KEV", "exploited", true);
        put_format(claim, "says", "known to be exploited, listed %s", text_at(entry, "dateAdded"));
        json_array_append_new(list_at(record, "exploitation"), claim);
        if (!record_keep(import, record, error))
            return false;
    }
    return true;
}

static format_reader *reader_for(const json_t *document)
{
    if (value_at(document, "bulkhead_advisories"))
        return read_own;
    if (json_is_object(value_at(document, "cveMetadata")))
        return read_cve5;
    if (*text_at(document, "document.csaf_version"))
        return read_csaf;
    if (*text_at(document, "catalogVersion") &&
        json_is_array(value_at(document, "vulnerabilities")))
        return read_kev;
    return *text_at(document, "id") &&
                   (*text_at(document, "modified") || value_at(document, "affected"))
               ? read_osv
               : NULL;
}

static bool read_value(struct import *import, const json_t *document, bool named,
                       struct error *error)
{
    for (size_t i = 0; i < json_array_size(document); i++)
        if (!read_value(import, json_array_get(document, i), named, error))
            return false;
    if (json_array_size(document))
        return true;
    format_reader *reader = reader_for(document);
    import->documents += reader != NULL;
    import->unrecognised += !reader;
    if (reader)
        return reader(import, document, error);
    return !named || fail(error, "it is none of CVE JSON 5, Debian's tracker, OSV, Red Hat's CSAF "
                                 "VEX, CISA's KEV and Bulkhead's own format; give one of those");
}

static bool read_text(struct import *import, struct buffer *text, bool named, struct error *error)
{
    json_replace_nuls(text);
    if (is_debian_tracker(text)) {
        import->documents++;
        return read_debian_tracker(import, text, error);
    }
    if (text->length > JSON_VALUE_MAX)
        return fail(error, "one document may have at most %zu MiB; split it", JSON_VALUE_MAX / MIB);
    AUTO_JSON json_t *document = json_from_text(text, error);
    return document ? read_value(import, document, named, error)
                    : fail(error, "%s; fetch it again", error->text);
}

bool import_text(struct import *import, struct buffer *text, bool named, struct error *error)
{
    return (text_decode(text, error) && read_text(import, text, named, error)) ||
           fail(error, "%s: %s", import->name, error->text);
}

bool looks_like_archive(const char *path)
{
    static const char *const magics[] = {"PK\3\4", "\x1f\x8b", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd",
                                         "BZh"};
    enum {
        TAR_MAGIC = 257
    };
    char start[TAR_MAGIC + 8] = "";
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read_fully(fd, start, sizeof start - 1) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (text_starts_with(start, magics[i]))
            return true;
    return text_equal(start + TAR_MAGIC, "ustar") || text_equal(start + TAR_MAGIC, "ustar  ");
}

static bool import_file(void *context, const char *path, bool named, struct error *error)
{
    struct import *import = context;
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (named && looks_like_archive(path))
        return fail(error, "%s is an archive; `bulkhead advisories import` reads those", path);
    import->name = path;
    import->date = date_of(stat(path, &status) == 0 ? status.st_mtime : time(NULL));
    return text_file_read(path, DOCUMENT_MAX, &text, error) &&
           import_text(import, &text, named, error);
}

bool import_path(struct import *import, const char *path, struct error *error)
{
    size_t before = import->documents;
    return each_json_file(path, import_file, import, error) &&
           (import->documents > before ||
            fail(error, "there are no advisories in %s; only files named *.json are read", path));
}
