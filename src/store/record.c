#include "store/record.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/units.h"
#include "events/reader.h"

enum {
    RECORD_FORMAT = 1,
    RECORD_SIZE_MAX = 16 * MIB
};

/* What is worked out each time that a record is read. */
static const char *const derived[] = {"state", "quarantine", "damage", "writes_may_be_missing"};

static json_t *reconstruct(int directory, const char *id, const char *damage)
{
    static const char *const shared[] = {"kind",  "name",           "labels", "program",
                                         "image", "image_digest",   "accel",  "workspace",
                                         "ports", "workspace_layer"};
    AUTO_JSON json_t *first_event = event_logs_first(id);
    struct stat disk = {0};
    fstatat(directory, DISK_FILE, &disk, 0);
    json_t *record =
        json_pack("{si so ss sb sb sI so}", "schema", RECORD_FORMAT, "id", json_text(id), "created",
                  text_at(first_event, "time"), "kept", true, "synced", false, "disk",
                  (json_int_t)disk.st_size, "damage", json_text(damage));
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        json_object_set(record, shared[i], value_at(first_event, shared[i]));
    return record;
}

static bool is_explicit_about_keeping(const json_t *record)
{
    return json_is_boolean(value_at(record, "kept")) || text_equal(text_at(record, "kind"), "gate");
}

json_t *record_read(int directory, const char *id)
{
    struct error damage;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = openat(directory, RECORD_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, RECORD_SIZE_MAX, &text)) {
        error_set_errno(&damage, "cannot read its " RECORD_FILE);
        bool never_had_one = errno == ENOENT && !may_exist(directory, DISK_FILE);
        return never_had_one ? NULL : reconstruct(directory, id, damage.text);
    }
    AUTO_JSON json_t *record = json_loadb(buffer_text(&text), text.length, 0, NULL);
    if (number_at(record, "schema") > RECORD_FORMAT)
        return json_pack("{so sb ss}", "id", json_text(id), "kept", true, "state", "unreadable");
    if (number_at(record, "schema") != RECORD_FORMAT || !text_equal(text_at(record, "id"), id) ||
        !is_explicit_about_keeping(record))
        return reconstruct(directory, id, "its " RECORD_FILE " is not a record");
    return json_incref(record);
}

/* Only a record that outlives its run is worth the wait for the disk. */
bool record_write(const char *directory_path, const json_t *record, struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *stored = json_copy((json_t *)record);
    json_object_set_new(stored, "schema", json_integer(RECORD_FORMAT));
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        json_object_del(stored, derived[i]);
    json_serialise(stored, true, &text);
    if (!path_join(path, directory_path, RECORD_FILE, error))
        return false;
    if (flag_at(record, "kept"))
        return replace_file_durably(path, buffer_bytes(&text), text.length, 0666, error);
    return replace_file(path, buffer_bytes(&text), text.length, error);
}

bool record_is_snapshot(const json_t *record)
{
    return text_equal(text_at(record, "kind"), "snapshot");
}

bool record_is_on_node(const json_t *record)
{
    return text_equal(text_at(record, "kind"), KIND_ON_NODE);
}

/* Taking the overlay's upper directory for the whole workspace would make all else look deleted. */
bool record_has_layer(const json_t *record, int directory)
{
    return flag_at(record, "workspace_layer") || may_exist(directory, LAYER_FILE);
}

/* JSON has \xNN for the bytes of a path that is not UTF-8. A path may also be spelled so itself. */
void record_workspace(const json_t *record, char path[PATH_MAX])
{
    const char *text = text_at(record, "workspace");
    size_t length = 0;
    text_format(path, PATH_MAX, "%s", text);
    if (path_exists(path))
        return;
    while (*text && length < PATH_MAX - 1) {
        bool is_escape = text_starts_with(text, "\\x") && isxdigit(text[2]) && isxdigit(text[3]);
        path[length] = *text;
        if (is_escape)
            path[length] = (char)strtol((char[]){text[2], text[3], 0}, NULL, 16);
        length++;
        text += is_escape ? 4 : 1;
    }
    path[length] = '\0';
}

bool record_ended_uncleanly(const json_t *record)
{
    const char *outcome = text_at(record, "result.outcome");
    if (value_at(record, "synced"))
        return !flag_at(record, "synced");
    /* Version 0.1.0 did not note whether a halt had finished. */
    return !text_equal(outcome, "exited") &&
           !(text_equal(outcome, "signalled") && number_at(record, "result.signal") != SIGKILL);
}

void record_begin_run(json_t *record)
{
    if (record_ended_uncleanly(record)) {
        json_object_set_new(record, "doubted_before", json_integer((json_int_t)unix_time_ms()));
        /* Version 0.1.0 began its command before the workspace was on the disk. */
        if (!value_at(record, "runs"))
            json_object_set_new(record, "base_in_doubt", json_true());
    }
    json_object_set_new(record, "runs", json_integer(MAX(number_at(record, "runs"), 1) + 1));
    json_object_set_new(record, "synced", json_false());
    json_object_del(record, "result");
    json_object_del(record, "damage");
}

struct doubt record_doubt(const json_t *record)
{
    if (flag_at(record, "writes_may_be_missing"))
        return (struct doubt){.covers_deletions = true, .before_ms = UINT64_MAX};
    return (struct doubt){.covers_deletions = flag_at(record, "base_in_doubt"),
                          .before_ms = (uint64_t)number_at(record, "doubted_before")};
}
