#include "recovery/evidence/export.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "audit/audit.h"
#include "audit/dates.h"
#include "base/units.h"
#include "events/reader.h"
#include "recovery/evidence/bundle.h"
#include "recovery/evidence/output_file.h"
#include "recovery/evidence/report.h"
#include "recovery/evidence/summary.h"
#include "recovery/targets.h"
#include "store/disk_chain.h"
#include "store/orders.h"
#include "store/quarantine.h"
#include "store/saved.h"
#include "store/volumes.h"

enum {
    MEMORY_TIMEOUT_MS = 10 * 1000,
    NAME_SIZE = 80
};

/* By name, so that nothing which is put there later can slip into a bundle unconsidered. */
static const struct {
    const char *file, *member;
    bool is_sparse;
} kept_files[] = {
    {"record.json", "record.json", false},     {"policy.txt", "policy.txt", false},
    {"console.log", "console.log", false},     {"dropped.pcap", "dropped.pcap", false},
    {"output.old", "output.old", false},       {"output", "output", false},
    {"manifest", "workspace-manifest", false}, {"disk", "disk", true},
    {"workspace", "workspace-disk", true},
};

struct collection {
    const struct export_request *request;
    struct targets targets;
    struct strings ids;     /* also of those that have left only events */
    struct strings volumes; /* sorted; those that are in the bundle */
    int logs;
    struct bundle bundle;
    struct report report;
    json_t *gaps;
};

static void add_id(struct collection *collection, const char *id)
{
    for (size_t i = 0; i < collection->ids.count; i++)
        if (text_equal(collection->ids.items[i], id))
            return;
    strings_add(&collection->ids, id);
}

static bool choose_named(struct collection *collection, const char *name, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (registry_find(&entry, name, error)) {
        add_id(collection, text_at(entry.record, "id"));
        targets_add(&collection->targets, &entry);
        return true;
    }
    AUTO_JSON json_t *logs = event_logs_list(collection->logs, name);
    for (size_t i = 0; i < json_array_size(logs); i++)
        add_id(collection, text_at(json_array_get(logs, i), "sandbox"));
    return json_array_size(logs) > 0;
}

static bool is_recent(const struct collection *collection, const char *id)
{
    struct stat status;
    AUTO_CLOSE int fd = event_logs_open_one(collection->logs, id);
    return !collection->request->since_ms || fstat(fd, &status) < 0 ||
           time(NULL) - status.st_mtime <= (time_t)(collection->request->since_ms / 1000);
}

static void choose_all(struct collection *collection)
{
    struct error error;
    if (!targets_add_all(&collection->targets, &error))
        add_format(collection->gaps, "%s", error.text);
    for (size_t i = 0; i < collection->targets.count; i++)
        strings_add(&collection->ids, path_last(collection->targets.entries[i].path));
    AUTO_JSON json_t *logs = event_logs_list(collection->logs, NULL);
    for (size_t i = json_array_size(logs); i-- > 0;) {
        const char *id = text_at(json_array_get(logs, i), "sandbox");
        if (!targets_find(&collection->targets, id) && is_recent(collection, id))
            strings_add(&collection->ids, id);
    }
}

static void name_member(char out[NAME_SIZE], const char *id, const char *name)
{
    INVARIANT(text_format(out, NAME_SIZE, "sandboxes/%s/%s", id, name));
}

/* -1, with a gap noted, for what is no file that can be read. Call it right after opening. */
static off_t size_of(struct collection *collection, int fd, const char *id, const char *name)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        add_format(collection->gaps, "%s: cannot read %s: %s", id, name, strerror(errno));
    else if (!S_ISREG(status.st_mode))
        add_format(collection->gaps, "%s: %s is not a regular file", id, name);
    else
        return status.st_size;
    return -1;
}

static bool add_file(struct collection *collection, const char *id, const char *name, int fd,
                     off_t size, bool is_sparse, struct error *error)
{
    char member[NAME_SIZE];
    name_member(member, id, name);
    return size < 0 ||
           bundle_add_file(&collection->bundle, member, fd, (uint64_t)size, is_sparse, error);
}

static bool add_memory(struct collection *collection, const struct sandbox_entry *entry,
                       const char *id, struct error *error)
{
    struct error refusal;
    AUTO_CLOSE int fd = openat(entry->directory, SAVED_DIRECTORY "/" SAVED_MEMORY,
                               O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        return add_file(collection, id, "memory", fd, size_of(collection, fd, id, "memory"), true,
                        error);
    AUTO_JSON json_t *order = json_pack("{ss}", "order", "memory");
    AUTO_JSON json_t *answer = orders_send(entry, order, &fd, MEMORY_TIMEOUT_MS, &refusal);
    if (answer)
        return add_file(collection, id, "memory", fd, size_of(collection, fd, id, "memory"), true,
                        error);
    add_format(collection->gaps, "no memory from %s", refusal.text);
    return true;
}

/* A clone's disk means nothing without them. */
static bool add_layers(struct collection *collection, const struct sandbox_entry *entry,
                       const char *id, struct error *error)
{
    AUTO_DISK_CHAIN struct disk_chain chain = {0};
    struct error refusal;
    if (!disk_chain_open(&chain, entry->directory, &refusal))
        add_format(collection->gaps, "%s: %s", id, refusal.text);
    for (size_t i = 0; i < chain.count; i++) {
        char member[sizeof "disk-under-NN"];
        text_format(member, sizeof member, "disk-under-%zu", i);
        if (!add_file(collection, id, member, chain.fds[i],
                      size_of(collection, chain.fds[i], id, member), true, error))
            return false;
    }
    return true;
}

/* Each goes in once, with the first sandbox that has it. */
static bool add_volumes(struct collection *collection, const struct sandbox_entry *entry,
                        const char *id, struct error *error)
{
    size_t index;
    const json_t *volume;
    json_array_foreach (value_at(entry->record, "volumes"), index, volume) {
        char member[sizeof "volume-" + VOLUME_NAME_MAX];
        struct error refusal;
        const char *name = text_at(volume, "name");
        if (strings_sorted_contain(&collection->volumes, name))
            continue;
        strings_add(&collection->volumes, name);
        strings_sort(&collection->volumes);
        AUTO_CLOSE int fd = volume_open(name, true, &refusal);
        text_format(member, sizeof member, "volume-%s", name);
        if (fd < 0)
            add_format(collection->gaps, "%s: %s", id, refusal.text);
        else if (!add_file(collection, id, member, fd, size_of(collection, fd, id, member), true,
                           error))
            return false;
    }
    return true;
}

static bool add_directory(struct collection *collection, const struct sandbox_entry *entry,
                          const char *id, json_t *summary, struct error *error)
{
    AUTO_JSON json_t *note = quarantine_note(entry->directory);
    bool running = registry_is_running(entry->directory);
    json_object_set_new(summary, "running", json_boolean(running));
    /* A supervisor that had to be killed logged nothing of it. */
    if (note && (!value_at(summary, "quarantine") || value_at(summary, "quarantine.released")))
        json_object_set(summary, "quarantine", note);
    if (running && !note)
        add_format(collection->gaps,
                   "%s: it was running, so its files may disagree; quarantine it first", id);
    for (size_t i = 0; i < COUNT_OF(kept_files); i++) {
        AUTO_CLOSE int fd = openat(entry->directory, kept_files[i].file,
                                   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if ((fd >= 0 || errno != ENOENT) &&
            !add_file(collection, id, kept_files[i].member, fd,
                      size_of(collection, fd, id, kept_files[i].file), kept_files[i].is_sparse,
                      error))
            return false;
    }
    return add_layers(collection, entry, id, error) && add_volumes(collection, entry, id, error) &&
           (!collection->request->memory || add_memory(collection, entry, id, error));
}

static bool add_sandbox(struct collection *collection, const char *id, struct error *error)
{
    char member[NAME_SIZE];
    const struct sandbox_entry *entry = targets_find(&collection->targets, id);
    if (!text_matches(id, "^[0-9a-f]{16}$", NULL)) {
        add_format(collection->gaps, "%s: left out, since that is no sandbox's ID", id);
        return true;
    }
    AUTO_CLOSE int log = event_logs_open_one(collection->logs, id);
    off_t size = size_of(collection, log, id, "its event log");
    AUTO_JSON json_t *summary = summary_of_events(log, (uint64_t)MAX(size, 0));
    put_text(summary, "id", id);
    if (number_at(summary, "log.broken_line"))
        add_format(collection->gaps, "%s: its event log was altered at or before line %ld", id,
                   number_at(summary, "log.broken_line"));
    if (size >= 0 && flag_at(summary, "log.torn"))
        add_format(collection->gaps, "%s: its event log ends in the middle of a record", id);
    if (!entry && *collection->request->names)
        add_format(collection->gaps, "%s: it has been removed, and only its events are left", id);
    name_member(member, id, "summary.json");
    if (!add_file(collection, id, BUNDLE_EVENTS, log, size, false, error) ||
        (entry && !add_directory(collection, entry, id, summary, error)))
        return false;
    report_add(&collection->report, summary);
    return bundle_add_json(&collection->bundle, member, summary, error);
}

static json_t *audit_host(struct collection *collection)
{
    struct error error;
    struct date today = date_of(time(NULL));
    json_t *audit = audit_run(&(struct audit_request){.today = today.text}, &error);
    if (!audit)
        add_format(collection->gaps, "no audit of the host: %s", error.text);
    return audit;
}

static bool write_bundle(struct collection *collection, struct digest *head, struct error *error)
{
    struct utsname host;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *audit = audit_host(collection);
    uname(&host);
    AUTO_JSON json_t *facts =
        json_pack("{ss ss so sb sO}", "version", BULKHEAD_VERSION, "time", format_now().text,
                  "host", json_text(host.nodename), "host_quarantined", quarantine_host_is_marked(),
                  "gaps", collection->gaps);
    for (size_t i = 0; i < collection->ids.count; i++)
        if (!add_sandbox(collection, collection->ids.items[i], error))
            return false;
    report_write(&collection->report, facts, audit, &text);
    return (!audit || bundle_add_json(&collection->bundle, "audit.json", audit, error)) &&
           bundle_add_bytes(&collection->bundle, "report.txt", buffer_bytes(&text), text.length,
                            error) &&
           bundle_finish(&collection->bundle, facts, head, error);
}

static bool choose(struct collection *collection, struct error *error)
{
    if ((collection->logs = event_logs_open(error)) < 0)
        add_format(collection->gaps, "%s", error->text);
    if (!*collection->request->names)
        choose_all(collection);
    for (char **name = collection->request->names; *name; name++)
        if (!choose_named(collection, *name, error))
            return false;
    return true;
}

static void collection_close(struct collection *collection)
{
    targets_close(&collection->targets);
    strings_free(&collection->ids);
    strings_free(&collection->volumes);
    close_fd(&collection->logs);
    bundle_close(&collection->bundle);
    report_close(&collection->report);
    json_decref(collection->gaps);
}

json_t *evidence_export(const struct export_request *request, struct error *error)
{
    __attribute__((cleanup(collection_close))) struct collection collection = {
        .request = request, .logs = -1, .gaps = json_array()};
    AUTO_OUTPUT_FILE struct output_file file = {.fd = -1};
    struct digest head;
    report_open(&collection.report);
    if (!choose(&collection, error))
        return NULL;
    bool opened = output_file_open(&file, request->path, error);
    bundle_open(&collection.bundle, file.fd, file.label);
    if (!opened || !write_bundle(&collection, &head, error) || !output_file_commit(&file, error)) {
        if (errno == ENOSPC || errno == EDQUOT)
            error_set(error,
                      "cannot write %s: the disk is full. Nothing is lost; export to another "
                      "disk, or into a pipe with -o -",
                      file.label);
        return NULL;
    }
    return json_pack("{si so ss sI sI so sO}", "schema", JSON_SCHEMA, "path",
                     json_text(request->path), "head", head.hex, "size",
                     (json_int_t)collection.bundle.size, "sandboxes",
                     (json_int_t)collection.ids.count, "rotate",
                     report_rotations(&collection.report), "gaps", collection.gaps);
}
