/* record.json: what anyone may know about a sandbox. It has the fields of its first event, and
 *
 *   kept            whether it outlives its run
 *   runs            how many it has had
 *   synced          whether its last run ended with all its writes on its disk
 *   doubted_before  when it was last started after a run that did not, in Unix milliseconds
 *   base_in_doubt   whether even the first copy of its workspace may have been lost
 *   result          how its last run ended
 *
 * Version 0.1.0 wrote only the first and the last of these. */
#pragma once

#include "base/json.h"
#include "workspace/doubt.h"

/* In a sandbox's directory. */
#define RECORD_FILE "record.json"
#define DISK_FILE "disk"
#define LAYER_FILE "workspace"
#define SPECIFICATION_FILE "specification"
#define POLICY_FILE "policy.txt"
#define MANIFEST_FILE "manifest"
#define NARROWING_FILE "narrowing.json"

#define KIND_ON_NODE "on-node" /* see operations/on_node.h */

#define SPECIFICATION_HEADING "bulkhead specification 1\n"
#define SPECIFICATION_SIZE_MAX (64 * MIB)

/* What is stored in `directory`. If that cannot be read, it is what the event log knows, with
 * `damage` saying why. NULL if the directory holds no sandbox. */
json_t *record_read(int directory, const char *id);
MUST_CHECK bool record_write(const char *directory_path, const json_t *record, struct error *error);

bool record_is_snapshot(const json_t *record);
bool record_is_on_node(const json_t *record);
/* Whether its workspace is an overlay on LAYER_FILE. */
bool record_has_layer(const json_t *record, int directory);
/* The host's directory that it was given; "" if none. */
void record_workspace(const json_t *record, char path[PATH_MAX]);

/* With its name. */
#define WRITES_MAY_BE_MISSING "%s did not end cleanly, so its last writes may be missing"

/* For a sandbox that has ended. */
bool record_ended_uncleanly(const json_t *record);
/* Notes that a run begins, and what the last one left in doubt. */
void record_begin_run(json_t *record);
/* Which of the changes on its disk may be none of the guest's. */
struct doubt record_doubt(const json_t *record);
