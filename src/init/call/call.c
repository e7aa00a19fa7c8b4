#include "init/call/call.h"

#include <endian.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "init/memory.h"
#include "init/trust.h"

enum {
    FRAME_MESSAGE_FLAG = 0,
    FRAME_END_FLAG = 2,
    COMMON_WORDS = 3
};

uint64_t call_number(const char *word)
{
    return strtoull(word, NULL, 10);
}

void call_resolve(const struct call *call, const char *path, char out[PATH_MAX])
{
    char joined[PATH_MAX], clean[PATH_MAX];
    bool is_home = path[0] == '~' && (!path[1] || path[1] == '/');
    const char *start = is_home ? call->account.home : path[0] == '/' ? "" : call->directory;
    text_format(joined, sizeof joined, "%s/%s", start, path + is_home);
    if (!path_clean(joined, clean))
        text_format(out, PATH_MAX, "%s", joined + (joined[1] == '/'));
    else
        text_format(out, PATH_MAX, "/%s", text_equal(clean, ".") ? "" : clean);
}

void call_send_status(struct call *call, uint16_t status)
{
    uint16_t bytes = htole16(status);
    if (!call->has_status && !call_write_record(CALL_FD, &bytes, sizeof bytes))
        _exit(0);
    call->has_status = true;
}

void call_send(struct call *call, const void *bytes, size_t length)
{
    call_send_status(call, 200);
    for (size_t at = 0; at < length; at += CALL_RECORD_MAX)
        if (!call_write_record(CALL_FD, (const uint8_t *)bytes + at,
                               MIN(length - at, CALL_RECORD_MAX)))
            _exit(0);
}

void call_answer(struct call *call, struct buffer *json)
{
    call_send(call, buffer_bytes(json), json->length);
    _exit(!call_write_record(CALL_FD, "", 0));
}

static void append_frame(struct buffer *out, uint8_t flag, struct buffer *json)
{
    AUTO_BUFFER struct buffer frame = {0};
    uint32_t length = htobe32((uint32_t)json->length);
    buffer_append(&frame, &flag, 1);
    buffer_append(&frame, &length, sizeof length);
    buffer_append(&frame, buffer_bytes(json), json->length);
    call_append_record(out, buffer_bytes(&frame), frame.length);
}

void call_append_frame(struct buffer *out, struct buffer *json)
{
    append_frame(out, FRAME_MESSAGE_FLAG, json);
}

void call_append_end(struct buffer *out, const char *error_code, const char *message)
{
    AUTO_BUFFER struct buffer json = {0};
    if (error_code)
        json_write(&json, "{'error':{'code':%s,'message':%s}}", error_code, message);
    else
        json_write(&json, "{}");
    append_frame(out, FRAME_END_FLAG, &json);
    call_append_record(out, "", 0);
}

static const struct failure {
    int errno_value;
    uint16_t status;
    const char *code;
} failures[] = {
    {ENOENT, 404, "not_found"},
    {ESRCH, 404, "not_found"},
    {EEXIST, 409, "already_exists"},
    {EINVAL, 400, "invalid_argument"},
    {EISDIR, 400, "invalid_argument"},
    {ENOTDIR, 400, "invalid_argument"},
    {EACCES, 401, "unauthenticated"},
    {ENOSPC, 507, "resource_exhausted"},
    {E2BIG, 429, "resource_exhausted"},
    {EPIPE, 400, "failed_precondition"},
    {0, 500, "internal"},
};

void call_fail(struct call *call, int errno_value, const char *format, ...)
{
    char text[PATH_MAX + 256];
    struct buffer out = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const struct failure *failure = failures;
    while (failure->errno_value && failure->errno_value != errno_value)
        failure++;
    call_send_status(call, call->style == STYLE_STREAM ? 200 : failure->status);
    if (call->style == STYLE_STREAM) {
        call_append_end(&out, failure->code, text);
        _exit(!write_all(CALL_FD, buffer_bytes(&out), out.length));
    }
    if (call->style == STYLE_UNARY)
        json_write(&out, "{'code':%s,'message':%s}", failure->code, text);
    else
        json_write(&out, "{'code':%u,'message':%s}", (uint64_t)failure->status, text);
    call_answer(call, &out);
}

/* It is given the tunnel, and writes the records itself. */
static void call_program(struct call *call)
{
    environ = call->first->env.items;
    trust_extend_to(&call->account, &call->first->env);
    memory_spare_this_process(false);
    account_export(&call->account);
    setenv("LANG", "C.UTF-8", false);
    account_become(&call->account);
    if (chdir(call->directory) == 0 && dup2(CALL_FD, STDOUT_FILENO) >= 0)
        execvp(call->words[0], call->words);
    call_fail(call, 0, "cannot run %s in %s: %s", call->words[0], call->directory,
              strerrordesc_np(errno));
}

static const struct verb {
    const char *name;
    void (*run)(struct call *call);
    unsigned style, words;
} verbs[] = {
    {"Stat", call_stat, STYLE_UNARY, 1},
    {"MakeDir", call_make_directory, STYLE_UNARY, 1},
    {"Move", call_move, STYLE_UNARY, 2},
    {"ListDir", call_list_directory, STYLE_UNARY, 2},
    {"Remove", call_remove, STYLE_UNARY, 1},
    {"WatchDir", call_watch, STYLE_STREAM, 3},
    {"CreateWatcher", call_create_watcher, STYLE_UNARY, 3},
    {"GetWatcherEvents", call_take_events, STYLE_UNARY, 1},
    {"RemoveWatcher", call_remove_watcher, STYLE_UNARY, 1},
    {"Start", call_start, STYLE_STREAM, 8},
    {"Connect", call_connect, STYLE_STREAM, 1},
    {"List", call_list_processes, STYLE_UNARY, 0},
    {"SendInput", call_send_input, STYLE_UNARY, 1},
    {"CloseStdin", call_close_input, STYLE_UNARY, 1},
    {"SendSignal", call_signal, STYLE_UNARY, 2},
    {"Update", call_resize, STYLE_UNARY, 3},
    {"download", call_download, STYLE_PLAIN, 1},
    {"upload", call_upload, STYLE_PLAIN, 1},
    {"metrics", call_metrics, STYLE_PLAIN, 0},
    {"program", call_program, STYLE_PLAIN, 1},
    {0},
};

int call_run(const void *first_job)
{
    static struct call call;
    AUTO_BUFFER struct buffer record = {0};
    AUTO_STRINGS struct strings words = {0};
    struct error error;
    call.first = first_job;
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    if (!call_read_record(CALL_FD, CALL_WORDS_MAX, &record))
        return 1;
    for (const char *word = buffer_text(&record), *end = word + record.length; word < end;
         word += strlen(word) + 1)
        strings_add(&words, word);
    const struct verb *verb = verbs;
    while (verb->name && !(words.count > 0 && text_equal(verb->name, words.items[0])))
        verb++;
    call.style = verb->style;
    if (!verb->name || words.count < COMMON_WORDS + verb->words)
        call_fail(&call, 0, "this sandbox was started by another version of Bulkhead");
    const char *user = *words.items[1] ? words.items[1] : call.first->user;
    if (!account_find(user, &call.account, &error))
        call_fail(&call, EACCES, "there is no user '%s' in the sandbox", user);
    call.directory = *words.items[2] ? words.items[2] : call.account.home;
    call.words = words.items + COMMON_WORDS;
    verb->run(&call);
    return 0;
}
