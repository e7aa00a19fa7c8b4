/* What every supervisor has, with or without a VM of its own: its log, its place in the registry,
 * its network, and the orders that it takes. */
#pragma once

#include "network/network.h"
#include "store/orders.h"

struct supervisor {
    struct loop *loop;
    struct access *access;
    struct event_log log;
    struct sandbox_entry entry;
    struct network network;
    struct orders orders;
    struct watch marker_news;
    int host_markers;
    bool quarantined;
    uint64_t signs_seen[4];
    /* These may be NULL. The first freezes or thaws the VM. */
    void (*hold)(struct supervisor *supervisor, bool held);
    int (*open_memory)(struct supervisor *supervisor, struct error *error);
    int (*begin_saving)(struct supervisor *supervisor, struct error *error);
    bool (*open_tunnel)(struct supervisor *supervisor, uint16_t port, int *fd, struct error *error);
    bool (*change_port)(struct supervisor *supervisor, bool adds, const char *port,
                        struct error *error);
};

/* On a zeroed one. Call it before any thread starts. */
void supervisor_init(struct supervisor *supervisor, struct loop *loop, struct access *access);
/* Takes over `description`, which goes into the first event and the registry, and `record`, which
 * goes only there. For a later run of a kept sandbox, put its claimed entry in `entry` first. */
MUST_CHECK bool supervisor_open(struct supervisor *supervisor, json_t *description, json_t *record,
                                struct error *error);
MUST_CHECK bool supervisor_start_network(struct supervisor *supervisor, struct gate_config config,
                                         int tap, bool has_setup, struct error *error);
/* After every turn of the loop. Nothing fails in quarantine, so that nothing is torn down. */
MUST_CHECK bool supervisor_check(struct supervisor *supervisor, struct error *error);
/* For a sign that no honest guest gives: quarantines if the user asked for that. */
void supervisor_suspect(struct supervisor *supervisor, const char *sign);
/* Takes over `result`, for the last event and the registry. Stop the network first. */
void supervisor_finish(struct supervisor *supervisor, json_t *result);
void supervisor_close(struct supervisor *supervisor);
