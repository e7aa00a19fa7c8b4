#include "events/log.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/home.h"
#include "base/units.h"

bool event_log_open(struct event_log *log, struct error *error)
{
    char directory[PATH_MAX], name[32];
    uint8_t id[8];
    *log = (struct event_log){.fd = -1, .quota = EVENT_LOG_QUOTA};
    random_fill(id, sizeof id);
    text_hex(log->id, id, sizeof id);
    text_format(name, sizeof name, "%s.jsonl", log->id);
    if (!home_directory(HOME_STATE, "events", directory, error) ||
        !path_join(log->path, directory, name, error))
        return false;
    log->fd = open(log->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    flock(log->fd, LOCK_EX);
    return log->fd >= 0 || fail_errno(error, "cannot create the event log in %s", directory);
}

bool event_log_write(struct event_log *log, const char *event, json_t *fields)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_JSON json_t *record = json_pack("{si ss ss ss}", "schema", JSON_SCHEMA, "time",
                                         format_now().text, "sandbox", log->id, "event", event);
    INVARIANT(json_object_update_new(record, fields) == 0);
    if (log->failed)
        return false;
    json_object_set_new(record, "prev", log->size ? json_string(log->previous.hex) : json_null());
    json_serialise(record, false, &line);
    if (!write_all(log->fd, buffer_bytes(&line), line.length)) {
        log->failed = true;
        return fail_errno(&log->failure, "cannot write the event log %s", log->path);
    }
    log->previous = digest_of(buffer_bytes(&line), line.length - 1);
    log->size += line.length;
    return true;
}

void event_log_close(struct event_log *log)
{
    close_fd(&log->fd);
}
