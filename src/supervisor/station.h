/* What every supervisor has, with or without a VM of its own: its log, its place in the registry,
 * its network, and the orders that it takes. */
#pragma once

#include "supervisor/network.h"
#include "supervisor/orders.h"

struct station {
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
    void (*hold)(struct station *station, bool held);
    int (*open_memory)(struct station *station, struct error *error);
};

/* On a zeroed one. Call it before any thread starts. */
void station_init(struct station *station, struct loop *loop, struct access *access);
/* Takes over `description`, which goes into the first event and the registry, and `record`, which
 * goes only there. */
MUST_CHECK bool station_open(struct station *station, json_t *description, json_t *record,
                             struct error *error);
MUST_CHECK bool station_start_network(struct station *station, struct gate_config config, int tap,
                                      bool has_setup, struct error *error);
/* After every turn of the loop. Nothing fails in quarantine, so that nothing is torn down. */
MUST_CHECK bool station_check(struct station *station, struct error *error);
/* For a sign that no honest guest gives: quarantines if the user asked for that. */
void station_suspect(struct station *station, const char *sign);
/* Takes over `result`, for the last event and the registry. Stop the network first. */
void station_finish(struct station *station, json_t *result);
void station_close(struct station *station);
