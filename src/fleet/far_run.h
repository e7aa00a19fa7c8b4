/* The user's side of a run in a listening task. The task stands in for the guest's init, so a
 * session conducts it, and checks all that comes back as it would a guest's. */
#pragma once

#include "fleet/fleet.h"
#include "job/session.h"
#include "remote/tunnel.h"

struct far_run {
    struct session_peer peer;
    struct nomad *nomad;
    const json_t *task;
    struct tunnel tunnel; /* open */
    struct session *session;
    struct helper watcher; /* of its allocation, since a node that hangs says nothing */
    struct watch messages;
    struct buffer unsaid;
    size_t lines_said;
    int report_fd;

    /* How it went. */
    struct outcome outcome;
    json_t *report; /* the node's result, if that came */
    bool has_started, has_printed, is_cut;
};

/* Set `nomad`, `task` and `tunnel` first. It closes the tunnel. */
void far_run_conduct(struct far_run *run, struct session_plan *plan);
