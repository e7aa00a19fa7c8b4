/* QEMU's monitor (QMP), spoken to in turns while no untrusted code has run yet. */
#pragma once

#include "base/json.h"

/* Zeroed but for these two. `fd` stays the caller's. */
struct monitor {
    int fd;
    int patience_ms; /* for each answer */
    struct buffer unread;
    unsigned unanswered;
    bool migrated, gone;
};

/* Takes over `arguments`, which may be NULL. `fd` goes along unless it is negative. */
MUST_CHECK bool monitor_send(struct monitor *monitor, const char *command, json_t *arguments,
                             int fd);
/* For the answers to all that was sent. False if one is an error. */
MUST_CHECK bool monitor_await_answers(struct monitor *monitor);
/* Starts a migration that leaves the guest's memory alone. Returns our end of its stream, or -1. */
int monitor_start_migration(struct monitor *monitor, bool incoming);
MUST_CHECK bool monitor_await_migration(struct monitor *monitor);
void monitor_free(struct monitor *monitor);
#define AUTO_MONITOR __attribute__((cleanup(monitor_free)))
