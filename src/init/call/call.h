/* The guest's side of wire/call.h. Each call is a child of process 1, and runs as root. Its answers
 * are JSON as E2B's SDKs read it. */
#pragma once

#include "init/account.h"
#include "init/call/json_writer.h"
#include "wire/call.h"
#include "wire/guest_message.h"

/* In memory, so it lasts through a pause and no longer, and is written while the disks are frozen.
 */
#define CALLS_DIRECTORY "/dev/.bulkhead"

enum {
    CALL_FD = 0,
    KEEPALIVE_MS = 20 * 1000
};

struct call {
    const struct job *first; /* the sandbox's own, for its environment */
    enum {
        STYLE_PLAIN,  /* failures have a number */
        STYLE_UNARY,  /* Connect's, with a name */
        STYLE_STREAM, /* Connect's, in frames */
    } style;
    struct account account; /* who runs commands, and owns new files */
    const char *directory;  /* where relative paths begin */
    char **words;           /* the verb's own, which end with NULL */
    bool has_status;
};

/* For child_spawn(), with the sandbox's job. */
int call_run(const void *first_job);

/* `path` is as the client wrote it. */
void call_resolve(const struct call *call, const char *path, char out[PATH_MAX]);
uint64_t call_number(const char *word);

/* Each ends the process if the host has gone. */
void call_send_status(struct call *call, uint16_t status);
void call_send(struct call *call, const void *bytes, size_t length);
/* These end it in any case. */
_Noreturn void call_answer(struct call *call, struct buffer *json);
_Noreturn void call_fail(struct call *call, int errno_value, const char *format, ...)
    PRINTF_LIKE(3);

/* As records, for a stream: one of Connect's frames, and the last one with the end. */
void call_append_frame(struct buffer *out, struct buffer *json);
void call_append_end(struct buffer *out, const char *error_code, const char *message);

/* files.c */
void call_stat(struct call *call), call_make_directory(struct call *call),
    call_move(struct call *call), call_list_directory(struct call *call),
    call_remove(struct call *call), call_download(struct call *call),
    call_upload(struct call *call);
/* False, with errno, if it is not there. */
bool call_describe_file(const char *path, struct buffer *json);
/* watch.c */
void call_watch(struct call *call), call_create_watcher(struct call *call),
    call_take_events(struct call *call), call_remove_watcher(struct call *call);
/* keeper.c and processes.c */
void call_start(struct call *call), call_connect(struct call *call),
    call_list_processes(struct call *call), call_send_input(struct call *call),
    call_close_input(struct call *call), call_signal(struct call *call),
    call_resize(struct call *call);
/* metrics.c */
void call_metrics(struct call *call);
