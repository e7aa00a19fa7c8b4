/* What `run` and `start` share: becoming the supervisor, in this process or in a detached one. */
#pragma once

#include "operations/specification.h"

/* Opens what the run needs, in the process that will supervise it. */
typedef bool preparation(struct specification *specification, struct error *error);

/* As operation_run(). The specification's access must be complete. */
int launch_supervisor(struct specification *specification, preparation *prepare, int result_fd,
                      struct outcome *outcome);
/* For a run that cannot begin. */
int launch_refuse(const struct error *error, int result_fd, struct outcome *outcome);

/* Adds what is stored for that sandbox or snapshot. What is given anew goes on top. */
MUST_CHECK bool launch_read_stored(struct specification *specification,
                                   const struct sandbox_entry *entry, struct error *error);
/* The one that its disk was made on. */
MUST_CHECK bool launch_open_stored_image(struct specification *specification, struct error *error);
/* For --from. `snapshot` must outlive the run. */
MUST_CHECK bool launch_take_snapshot(struct specification *specification,
                                     struct sandbox_entry *snapshot, struct error *error);

/* The workspace, and the place for --out. */
MUST_CHECK bool launch_open_files(struct specification *specification, struct error *error);
/* Completes the specification and, the first time, its access. */
MUST_CHECK bool launch_check_access(struct specification *specification, struct error *error);
/* The same, and puts the placeholders in the job. */
MUST_CHECK bool launch_check(struct specification *specification, struct error *error);
/* What the job does not set comes from the image, which must be open. Packs the copies. */
MUST_CHECK bool launch_complete_job(struct specification *specification, struct error *error);
/* The words with which the guest's shell runs it. Any that follow them are its last command's
 * arguments, if it `takes_more`. */
void launch_add_script(struct strings *words, const char *script, bool takes_more);
