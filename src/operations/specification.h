/* All that a user says about a sandbox, and the part of it that is stored.
 *
 * The file begins with the line "bulkhead specification 1". Each entry is NAME=VALUE and a NUL,
 * where NAME is an option in run_options.c. It holds -e values, so only the user can read it. */
#pragma once

#include "supervisor/sandbox.h"
#include "workspace/copies.h"

#define DEFAULT_OUT_DIRECTORY "bulkhead-out"

/* A zeroed one has nothing set. */
struct specification {
    struct sandbox_plan plan;
    const char *image_digest;
    const char *workspace, *out_directory, *result_path, *command, *snapshot_name;
    struct strings setup; /* its steps */
    struct strings secret_choices;
    struct copies copies;
    char profile_name[NAME_MAX + 1]; /* of the first, if there is one */
    bool no_workspace, detach, keeps_setup, refreshes, is_keyless, runs_image_command;
    bool has_access;     /* which has been completed */
    bool has_own_access; /* so what is stored of that is passed over */
    bool is_whole;       /* for `start`: it replaces the stored one, and does not add to it */
    struct strings stored_values; /* which the fields may point into */
};

/* Gives what is not set its default, and checks that the rest fits together. */
MUST_CHECK bool specification_complete(struct specification *specification, struct error *error);
void specification_free(struct specification *specification);

/* A copy that lasts as long as the specification. */
const char *specification_keep_text(struct specification *specification, const char *text);

void specification_format(const struct specification *specification, struct buffer *out);
/* Sets one stored option, unless it is set already. */
MUST_CHECK bool specification_restore(struct specification *specification, const char *name,
                                      const char *value, struct error *error);
/* The same for all that specification_format() wrote. */
MUST_CHECK bool specification_parse(struct specification *specification, const char *bytes,
                                    size_t length, struct error *error);
/* The same for a kept sandbox's. */
MUST_CHECK bool specification_read(struct specification *specification,
                                   const struct sandbox_entry *entry, struct error *error);
/* For a sandbox that has no such file: the same from its record, its rules and its first event.
 * Says what it had to assume. */
MUST_CHECK bool specification_assume(struct specification *specification,
                                     const struct sandbox_entry *entry, struct error *error);
