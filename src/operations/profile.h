/* Profiles: files of `run`'s long options, one a line. */
#pragma once

#include "base/json.h"
#include "operations/specification.h"

enum {
    PROFILE_SIZE_MAX = 1024 * KIB,
    PROFILE_DEPTH_MAX = 8 /* of profiles that name others */
};

struct profile {
    char name[NAME_MAX + 1];
    char path[PATH_MAX]; /* absolute; empty for a shipped one */
    struct buffer text;
};

/* `which` is a file only if it has a slash. A name is the user's own, or else a shipped one. */
MUST_CHECK bool profile_load(struct profile *profile, const char *which, struct error *error);
void profile_free(struct profile *profile);
#define AUTO_PROFILE __attribute__((cleanup(profile_free)))

/* For messages. */
static inline const char *profile_source(const struct profile *profile)
{
    return profile->path[0] ? profile->path : profile->name;
}

/* An array with the `line`, `option` and `value` of each, all of them known; or NULL. */
json_t *profile_parse(const struct profile *profile, struct error *error);
MUST_CHECK bool profile_apply(const struct profile *profile, struct specification *specification,
                              struct error *error);
/* Every name that profile_load() would find, sorted. */
void profile_list_names(struct strings *names);
