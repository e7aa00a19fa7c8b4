/* Watching a directory: as a stream, or with a watcher whose events wait in a file to be taken. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "init/call/call.h"

#define CHANGES (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB)
#define UNTAKEN_MAX (16 * MIB)

struct watcher {
    char top[PATH_MAX];
    int inotify;
    bool is_recursive, includes_entry;
    char **directories; /* beneath the top, with a slash at the end; by the number of their watch */
    size_t count;
};

static bool add_directory(struct watcher *watcher, const char *beneath)
{
    char path[2 * PATH_MAX];
    AUTO_STRINGS struct strings names = {0};
    text_format(path, sizeof path, "%s/%s", watcher->top, beneath);
    int number = inotify_add_watch(watcher->inotify, path, CHANGES | IN_ONLYDIR);
    if (number < 0)
        return false;
    while (watcher->count <= (size_t)number) {
        watcher->directories = reallocate(watcher->directories, watcher->count + 1, sizeof(char *));
        watcher->directories[watcher->count++] = NULL;
    }
    free(watcher->directories[number]);
    watcher->directories[number] = copy_string(beneath);
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!watcher->is_recursive || !list_directory(directory, ".", &names))
        return true;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(directory, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode) &&
            text_format(path, PATH_MAX, "%s%s/", beneath, names.items[i]))
            add_directory(watcher, path);
    }
    return true;
}

static void begin(struct call *call, struct watcher *watcher)
{
    *watcher = (struct watcher){.inotify = inotify_init1(IN_CLOEXEC),
                                .is_recursive = call_number(call->words[1]) != 0,
                                .includes_entry = call_number(call->words[2]) != 0};
    call_resolve(call, call->words[0], watcher->top);
    if (!add_directory(watcher, ""))
        call_fail(call, errno, "cannot watch %s: %s", watcher->top, strerrordesc_np(errno));
}

static const char *type_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return "EVENT_TYPE_CREATE";
    if (mask & IN_MOVED_FROM)
        return "EVENT_TYPE_RENAME";
    if (mask & IN_DELETE)
        return "EVENT_TYPE_REMOVE";
    return mask & IN_MODIFY ? "EVENT_TYPE_WRITE" : "EVENT_TYPE_CHMOD";
}

static void describe(struct watcher *watcher, const struct inotify_event *event,
                     struct strings *events)
{
    char name[PATH_MAX], path[2 * PATH_MAX];
    AUTO_BUFFER struct buffer json = {0}, entry = {0};
    if (!event->len || (size_t)event->wd >= watcher->count || !watcher->directories[event->wd])
        return;
    text_format(name, sizeof name, "%s%s", watcher->directories[event->wd], event->name);
    if (watcher->is_recursive && event->mask & IN_ISDIR &&
        event->mask & (IN_CREATE | IN_MOVED_TO) && text_format(path, PATH_MAX, "%s/", name))
        add_directory(watcher, path);
    text_format(path, sizeof path, "%s/%s", watcher->top, name);
    json_write(&json, "{'name':%s,'type':%s", name, type_of(event->mask));
    bool has_entry = watcher->includes_entry && call_describe_file(path, &entry);
    strings_add_format(events, "%s%s%s}", buffer_text(&json), has_entry ? ",\"entry\":" : "",
                       buffer_text(&entry));
}

/* Waits for some. False if the kernel has dropped any. */
static bool read_events(struct watcher *watcher, struct strings *events)
{
    static _Alignas(struct inotify_event) char bytes[64 * KIB];
    ssize_t length = read(watcher->inotify, bytes, sizeof bytes);
    for (const char *at = bytes; at < bytes + length;) {
        const struct inotify_event *event = (const void *)at;
        if (event->mask & IN_Q_OVERFLOW)
            return false;
        describe(watcher, event, events);
        at += sizeof *event + event->len;
    }
    return length > 0;
}

static void send_frame(const char *kind, const char *value)
{
    AUTO_BUFFER struct buffer json = {0}, out = {0};
    json_write(&json, "{%s:", kind);
    buffer_append(&json, value, strlen(value));
    json_write(&json, "}");
    call_append_frame(&out, &json);
    if (!write_all(CALL_FD, buffer_bytes(&out), out.length))
        _exit(0);
}

void call_watch(struct call *call)
{
    static struct watcher watcher;
    begin(call, &watcher);
    call_send_status(call, 200);
    send_frame("start", "{}");
    for (;;) {
        AUTO_STRINGS struct strings events = {0};
        struct pollfd either[] = {{watcher.inotify, POLLIN, 0}, {CALL_FD, POLLIN, 0}};
        if (poll(either, COUNT_OF(either), KEEPALIVE_MS) == 0)
            send_frame("keepalive", "{}");
        if (either[1].revents)
            return;
        if (either[0].revents && !read_events(&watcher, &events))
            call_fail(call, E2BIG, "events came faster than they were read, and some are lost");
        for (size_t i = 0; i < events.count; i++)
            send_frame("filesystem", events.items[i]);
    }
}

static void name_events_file(uint64_t watcher, char path[64])
{
    text_format(path, 64, CALLS_DIRECTORY "/watcher-%ju", (uintmax_t)watcher);
}

/* Its ID is its process's. If it loses events, it ends, and whoever asks is told that it is gone.
 */
void call_create_watcher(struct call *call)
{
    static struct watcher watcher;
    char path[64];
    AUTO_BUFFER struct buffer json = {0};
    begin(call, &watcher);
    mkdir(CALLS_DIRECTORY, 0700);
    name_events_file((uint64_t)getpid(), path);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    json_write(&json, "{'watcherId':'%u'}", (uint64_t)getpid());
    call_send(call, buffer_bytes(&json), json.length);
    bool is_well = call_write_record(CALL_FD, "", 0);
    close(CALL_FD);
    while (is_well) {
        AUTO_STRINGS struct strings events = {0};
        is_well = read_events(&watcher, &events) && flock(file, LOCK_EX) == 0 &&
                  lseek(file, 0, SEEK_END) < (off_t)UNTAKEN_MAX;
        for (size_t i = 0; is_well && i < events.count; i++)
            is_well = write_all(file, ",", 1) &&
                      write_all(file, events.items[i], strlen(events.items[i]));
        flock(file, LOCK_UN);
    }
    unlink(path);
}

static int open_events(struct call *call, char path[64])
{
    name_events_file(call_number(call->words[0]), path);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        call_fail(call, ENOENT, "there is no watcher %s", call->words[0]);
    return file;
}

void call_take_events(struct call *call)
{
    char path[64];
    struct buffer events = {0}, json = {0};
    AUTO_CLOSE int file = open_events(call, path);
    if (flock(file, LOCK_EX) < 0 || !read_to_end(file, 2 * UNTAKEN_MAX, &events) ||
        ftruncate(file, 0) < 0)
        call_fail(call, 0, "cannot read the watcher's events");
    close_fd(&file);
    json_write(&json, "{'events':[");
    if (events.length > 0)
        buffer_append(&json, buffer_bytes(&events) + 1, events.length - 1);
    json_write(&json, "]}");
    call_answer(call, &json);
}

void call_remove_watcher(struct call *call)
{
    char path[64];
    struct buffer json = {0};
    close(open_events(call, path));
    unlink(path);
    kill((pid_t)call_number(call->words[0]), SIGKILL);
    json_write(&json, "{}");
    call_answer(call, &json);
}
