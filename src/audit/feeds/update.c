#include "audit/advisories/catalogue.h"
#include "audit/embedded.h"
#include "audit/feeds/feeds.h"
#include "audit/json_files.h"
#include "audit/kernel/host.h"
#include "base/digest.h"
#include "base/download.h"

#define FEED_SIZE_MAX (4 * GIB)

/* Those with a file for each flaw come last, to be asked about what the others have brought. */
static const struct feed {
    const char *name, *origin, *url, *within;
    bool for_every_host;
    enum {
        WHOLE,
        PER_FLAW,
        PER_FLAW_BY_YEAR
    } layout;
} feeds[] = {
    {"upstream", "upstream",
     "https://git.kernel.org/pub/scm/linux/security/vulns.git/snapshot/vulns-master.tar.gz", "CVE-",
     true, WHOLE},
    {"kev", "kev",
     "https://www.cisa.gov/sites/default/files/feeds/known_exploited_vulnerabilities.json", "",
     true, WHOLE},
    {"debian", "debian", "https://security-tracker.debian.org/tracker/data/json", "", false, WHOLE},
    {"ubuntu", "ubuntu", "https://security-metadata.canonical.com/osv/osv-all.tar.xz", "", false,
     WHOLE},
    {"ubuntu-vex", "ubuntu", "https://security-metadata.canonical.com/vex/vex-all.tar.xz", "CVE-",
     false, WHOLE},
    {"almalinux", "almalinux",
     "https://github.com/AlmaLinux/osv-database/archive/refs/heads/master.tar.gz", "ALSA-", false,
     WHOLE},
    {"arch", "arch", "https://security.archlinux.org/all.json", "", false, WHOLE},
    {"rhel", "rhel", "https://security.access.redhat.com/data/csaf/v2/vex-feed", "", false,
     PER_FLAW_BY_YEAR},
    {"suse", "suse", "https://ftp.suse.com/pub/projects/security/csaf-vex", "", false, PER_FLAW},
};

static bool import_download(struct import *import, const struct feed *feed,
                            const struct download *file, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    import->name = "the download";
    import->date = date_of(file->modified > 0 ? file->modified : time(NULL));
    if (looks_like_archive(file->path))
        return import_archive(import, file->path, feed->within, error);
    if (feed->layout != WHOLE)
        import->name = path_last(file->url);
    return text_file_read(file->path, DOCUMENT_MAX, &text, error) &&
           import_text(import, &text, feed->layout == WHOLE, error);
}

static bool fetch(struct import *import, const struct feed *feed, const char *url, size_t *found,
                  struct error *error)
{
    char path[PATH_MAX], modified[24];
    struct digest key = digest_of(url, strlen(url)); /* the address may hold a password */
    AUTO_JSON json_t *rows = json_array();
    struct download file = {
        .label = feed->name, .url = url, .path = path, .size_max = FEED_SIZE_MAX};
    if (!path_join(path, import->store->staging.path, "download", error) ||
        !store_query(import->store, "SELECT * FROM downloads WHERE url = ?",
                     (const char *[]){key.hex, NULL}, rows, error))
        return false;
    SET_TEXT(file.etag, text_at(json_array_get(rows, 0), "etag"));
    file.modified = strtol(text_at(json_array_get(rows, 0), "modified"), NULL, 10);
    if (!download(&file, error))
        return false;
    *found += file.outcome != DOWNLOAD_ABSENT;
    if (file.outcome != DOWNLOAD_NEW)
        return true;
    text_format(modified, sizeof modified, "%ld", file.modified);
    size_t skipped = import->skipped;
    if (!import_download(import, feed, &file, error))
        return false;
    /* A flaw's file that could not be read is asked for again the next time. */
    return (feed->layout != WHOLE && import->skipped > skipped) ||
           store_query(import->store, "REPLACE INTO downloads VALUES (?, ?, ?)",
                       (const char *[]){key.hex, file.etag, modified, NULL}, NULL, error);
}

static bool fetch_each_flaw(struct import *import, const struct feed *feed, const char *base,
                            size_t *found, struct error *error)
{
    AUTO_STRINGS struct strings ids = {0};
    AUTO_JSON json_t *shipped = json_loads((const char *)embedded_advisories, 0, NULL);
    const struct catalogue catalogue = {.shipped = shipped, .stores = {*import->store}};
    if (!catalogue_list(&catalogue, false, &ids, error))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        char url[2048];
        bool by_year = feed->layout == PER_FLAW_BY_YEAR;
        const char *number = ids.items[i] + strlen("CVE-");
        text_format(url, sizeof url, "%s%s%.4s%scve-%s.json", base,
                    text_ends_with(base, "/") ? "" : "/", by_year ? number : "", by_year ? "/" : "",
                    number);
        if (!fetch(import, feed, url, found, error))
            return fail(error, "%s: %s", ids.items[i], error->text);
    }
    return true;
}

static bool update_feed(struct import *import, const struct feed *feed, const char *url,
                        struct error *error)
{
    size_t found = 0;
    AUTO_JSON json_t *held = json_array();
    struct date today = date_of(time(NULL));
    const char *values[] = {feed->origin, today.text, NULL};
    if (!store_begin(import->store, error) ||
        !(feed->layout == WHOLE ? fetch : fetch_each_flaw)(import, feed, url, &found, error) ||
        !store_query(import->store, "SELECT 1 AS held FROM records WHERE origin = ? LIMIT 1",
                     (const char *[]){feed->origin, NULL}, held, error))
        return false;
    if (!found)
        return fail(error, "the server answered with status 404");
    /* Otherwise a wrong address would pass for fresh data. */
    if (import->skipped && !import->documents)
        return import_found_nothing(import, "it", error);
    if ((feed->layout == WHOLE && import->documents && !import->records) || !json_array_size(held))
        return fail(error, "it holds no %s records about the kernel", feed->name);
    return store_query(import->store, "REPLACE INTO origins VALUES (?, ?, 0)", values, NULL,
                       error) &&
           store_commit(import->store, false, error);
}

static json_t *result_of(struct store *store, const struct feed *feed, const char *url)
{
    struct error error;
    struct match parts;
    AUTO_IMPORT struct import import;
    import_open(&import, store);
    if (update_feed(&import, feed, url, &error)) {
        import_tell_faults(&import);
        return json_pack("{ss ss sI sI sO}", "name", feed->name, "outcome",
                         import.documents ? "updated" : "unchanged", "records",
                         (json_int_t)import.records, "skipped", (json_int_t)import.skipped,
                         "faults", import.faults);
    }
    store_roll_back(store);
    json_t *result = json_pack("{ss ss}", "name", feed->name, "outcome", "failed");
    /* A mirror's address can hold a password, or a token in its query. */
    text_matches(url, "^[a-z]+://([^/]*@)?([^?]*)", &parts);
    put_format(result, "error",
               "cannot update %s from %s: %s; its old data is kept. Try again, or name a mirror "
               "with --source %s=URL",
               feed->name, parts.group[2], error.text, feed->name);
    return result;
}

static void choose_for_this_host(const char *urls[COUNT_OF(feeds)])
{
    struct error ignored;
    struct tree tree = {.fd = -1};
    AUTO_HOST struct host host = {0};
    bool known = tree_open(&tree, NULL, &ignored) && host_read(&tree, &host, &ignored);
    tree_close(&tree);
    /* Guests run the distribution's kernel, whatever the host itself runs. */
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        if (feeds[i].for_every_host || (known && build_is_from(&host.running, feeds[i].origin)) ||
            strncasecmp(host.os, feeds[i].origin, strlen(feeds[i].origin)) == 0)
            urls[i] = feeds[i].url;
}

static bool choose(const char *source, const char *urls[COUNT_OF(feeds)], struct error *error)
{
    size_t length = strcspn(source, "=");
    const char *url = source[length] ? source + length + 1 : NULL;
    bool known = false;
    if (url && !text_starts_with(url, "https://") && !text_starts_with(url, "http://"))
        return fail(error, "a source's address must begin with https:// or http://; for a file, "
                           "use `bulkhead advisories import`");
    for (size_t i = 0; i < COUNT_OF(feeds); i++) {
        if (!text_equal(source, "all") &&
            (strlen(feeds[i].name) != length || strncasecmp(source, feeds[i].name, length) != 0))
            continue;
        urls[i] = url ? url : urls[i] ? urls[i] : feeds[i].url;
        known = true;
    }
    return known || fail(error,
                         "'%.*s' is not a source; there are upstream, kev, debian, ubuntu, "
                         "ubuntu-vex, almalinux, arch, rhel, suse and all",
                         (int)MIN(length, 40), source);
}

bool update(struct store *store, char **sources, json_t *results, struct error *error)
{
    const char *urls[COUNT_OF(feeds)] = {0};
    if (!*sources)
        choose_for_this_host(urls);
    for (; *sources; sources++)
        if (!choose(*sources, urls, error))
            return false;
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        if (urls[i])
            json_array_append_new(results, result_of(store, &feeds[i], urls[i]));
    return true;
}
