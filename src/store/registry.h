/* The sandboxes of this user: a directory for each, locked for as long as a run lasts.
 *
 * A directory is removed only when its record, read without error, says that it is not kept, or
 * when the user asks. */
#pragma once

#include "base/files.h"
#include "store/record.h"

struct sandbox_entry {
    char path[PATH_MAX];
    int directory;
    json_t *record;
};

/* Takes over `record`, and holds the lock. Fails if the name is taken. Sweeps up after crashes. */
MUST_CHECK bool registry_create(struct sandbox_entry *entry, json_t *record, struct error *error);
/* Takes the lock of one that was found, and reads its record again. Fails with ERROR_BUSY if a run
 * has the lock. */
MUST_CHECK bool registry_claim(struct sandbox_entry *entry, struct error *error);
/* Makes it outlive its run, a crash and a power cut. */
MUST_CHECK bool registry_keep(struct sandbox_entry *entry, struct error *error);
/* Notes the result if the sandbox is kept, and else removes it. Takes over `result`. */
void registry_finish(struct sandbox_entry *entry, json_t *result);
/* Hold its lock. */
MUST_CHECK bool registry_remove(struct sandbox_entry *entry, struct error *error);

/* By name, by ID, or by the start of an ID. */
MUST_CHECK bool registry_find(struct sandbox_entry *entry, const char *name, struct error *error);
/* The same, for whoever can also deal with one that is on a fleet's node. */
MUST_CHECK bool registry_find_with_fleet(struct sandbox_entry *entry, const char *name,
                                         struct error *error);
/* Reads its record again. */
MUST_CHECK bool registry_refresh(struct sandbox_entry *entry, struct error *error);
/* The same for one whose disk we have locked, so that no run has begun on it. */
MUST_CHECK bool registry_refresh_at_rest(struct sandbox_entry *entry, struct error *error);
/* Each record with a `state`: running, paused, exited, crashed, quarantined, damaged, snapshot, or
 * unreadable for one from a newer Bulkhead. Oldest first. NULL on failure. */
json_t *registry_list(struct error *error);
/* The same, and those whose state is on-node. */
json_t *registry_list_with_fleet(struct error *error);
/* True also if that cannot be told. */
bool registry_is_running(int directory);
void registry_close(struct sandbox_entry *entry);
#define AUTO_ENTRY __attribute__((cleanup(registry_close)))

/* Its name, or else its ID. */
const char *registry_name(const json_t *record);
