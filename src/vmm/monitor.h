/* QEMU's monitor (QMP). Its events are noted as they come, and commands are given in turns. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

struct monitor {
    struct loop *loop;
    struct watch watch;
    int timeout_ms; /* for each answer */
    struct buffer unread;
    unsigned unanswered;
    bool gone;
    char complaint[200]; /* its first refusal, in its own words */
    /* What its events have said. */
    bool migrated, is_paused, has_shut_down, disk_failed, disk_is_full;
};

/* Owns `fd`. Sets errno. */
MUST_CHECK bool monitor_open(struct monitor *monitor, struct loop *loop, int fd);
/* Safe on a zeroed one. */
void monitor_close(struct monitor *monitor);

/* Takes over `arguments`, which may be NULL. `fd` goes along unless it is negative. */
MUST_CHECK bool monitor_send(struct monitor *monitor, const char *command, json_t *arguments,
                             int fd);
/* For the answers to all that was sent. False if one is an error. */
MUST_CHECK bool monitor_await_answers(struct monitor *monitor);
/* Starts a migration that leaves the guest's memory alone. Returns our end of its stream, or -1. */
int monitor_start_migration(struct monitor *monitor, bool incoming);
MUST_CHECK bool monitor_await_migration(struct monitor *monitor);
