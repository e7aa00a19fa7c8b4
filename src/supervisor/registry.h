/* The sandboxes of this user: a directory for each, locked for as long as its supervisor lives. */
#pragma once

#include "base/files.h"
#include "base/json.h"

struct sandbox_entry {
    char path[PATH_MAX];
    int directory;
    json_t
        *record; /* `id`, `name`, `kept`, `labels`, `workspace` and more; `result` once it ended */
};

/* Takes over `record`. Fails if the name is taken. Sweeps up what crashes left. */
MUST_CHECK bool registry_create(struct sandbox_entry *entry, json_t *record, struct error *error);
/* Notes the result if the sandbox is kept, and else removes it. Takes over `result`. */
void registry_finish(struct sandbox_entry *entry, json_t *result);

/* By name, by ID, or by the start of an ID. */
MUST_CHECK bool registry_find(struct sandbox_entry *entry, const char *name, struct error *error);
/* Each record with a `state`: running, exited, crashed or quarantined. Oldest first. NULL on
 * failure. */
json_t *registry_list(struct error *error);
bool registry_is_running(int directory);
MUST_CHECK bool registry_remove(struct sandbox_entry *entry, struct error *error);
void registry_close(struct sandbox_entry *entry);
#define AUTO_ENTRY __attribute__((cleanup(registry_close)))

/* Its name, or else its ID. */
const char *registry_name(const json_t *record);

enum registry_socket {
    SOCKET_JOBS,   /* for `exec` and `cp` */
    SOCKET_ORDERS, /* for the supervisor itself */
};

/* Neither gives a socket that blocks. They set errno. */
int registry_listen(const struct sandbox_entry *entry, enum registry_socket which);
int registry_connect(const struct sandbox_entry *entry, enum registry_socket which);
/* A pidfd, even if the supervisor is stopped; -1 if it has ended or is out of our sight. */
int registry_open_supervisor(const struct sandbox_entry *entry);
