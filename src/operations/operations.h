/* One function for each verb. The command line, MCP and the fleet are fronts on these; review.h has
 * `diff` and `apply`.
 *
 * Those with an outcome run a job. They use this process's standard descriptors and signals, say
 * why if the job did not end well, and return its exit status. A process runs one of them. */
#pragma once

#include "operations/specification.h"

/* The command is in the specification's job. The result goes to `result_fd` unless that is -1. */
int operation_run(struct specification *specification, int result_fd, struct outcome *outcome);
/* `specification` has only what is given anew for this run. It always detaches. */
int operation_start(const char *name, struct specification *specification, int result_fd,
                    struct outcome *outcome);
int operation_exec(const char *name, struct session_plan *plan, struct outcome *outcome);
/* Runs the guest's upload-pack, or for a push its receive-pack. What that prints is not checked. */
int operation_serve_git(const char *name, bool is_push, struct outcome *outcome);

struct copy_request {
    const char *sandbox, *guest_path, *host_path;
    uint64_t size_max; /* out: 0 for the size of its disk */
    bool as_contents;  /* in: the guest's path is that file, and keeps its mode */
};

int operation_copy_in(const struct copy_request *request, struct outcome *outcome);
int operation_copy_out(const struct copy_request *request, struct outcome *outcome);

/* The command has `grace_ms` after SIGTERM. Fails if writes may be missing afterwards. */
MUST_CHECK bool operation_stop(const char *name, uint64_t grace_ms, struct error *error);
MUST_CHECK bool operation_remove(const char *name, bool force, struct error *error);
/* Saves its memory and ends its run. */
MUST_CHECK bool operation_pause(const char *name, struct error *error);
MUST_CHECK bool operation_create_snapshot(const char *sandbox, const char *name,
                                          struct error *error);
MUST_CHECK bool operation_find_snapshot(struct sandbox_entry *snapshot, const char *name,
                                        struct error *error);
/* NULL on failure. */
json_t *operation_list_snapshots(struct error *error);
/* Starts a detached clone under each of `names`, which end with NULL, and prints its ID. */
MUST_CHECK bool operation_fork(const char *sandbox, char *const *names,
                               struct specification *specification, struct error *error);
/* Stores it, and has a run obey its rules at once. Its headers are those of the run's start. */
MUST_CHECK bool operation_narrow(const struct sandbox_entry *entry, const json_t *narrowing,
                                 struct error *error);
/* In the order of those headers. */
MUST_CHECK bool operation_set_header_values(const struct sandbox_entry *entry, const json_t *values,
                                            struct error *error);
/* A socket that leads to that port of the guest, or with 0 to a call; or -1. */
int operation_open_tunnel(const struct sandbox_entry *entry, uint16_t port, struct error *error);
/* For good, with a duration of 0. */
MUST_CHECK bool operation_allow(const char *name, const char *rule, uint64_t duration_ms,
                                struct error *error);
MUST_CHECK bool operation_create_volume(const char *name, uint64_t size, struct error *error);
/* Removes the files of images that have lost their name, unless a sandbox still needs them. */
void operation_sweep_images(void);
