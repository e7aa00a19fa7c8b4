/* Root file systems, as squashfs files named by their digest, and the names that point to them. */
#pragma once

#include "base/files.h"
#include "base/json.h"

#define BUILT_IN_IMAGE "busybox"

struct image {
    int fd;
    char digest[80];
    struct strings env; /* each NAME=VALUE */
    char user[256];     /* as the image spells it: USER or USER:GROUP, by name or number; or "" */
    struct strings entrypoint, cmd;
    char workdir[PATH_MAX];
    char made_from[80]; /* the digest of the image whose setup it is the result of; or "" */
};

/* Pulls a missing image if reference_is_explicit(). Fails if the file is not what was
 * imported. After a failure there is nothing to close. */
MUST_CHECK bool image_open(const char *name, struct image *image, struct error *error);
/* The same, but it never pulls, and does not say why it failed. */
MUST_CHECK bool image_open_stored(const char *name, struct image *image);
/* The very file that a sandbox was made on, whatever its name means now. False if it is gone. Its
 * variables and user are known only as long as the name still means it. */
MUST_CHECK bool image_open_by_digest(const char *name, const char *digest, struct image *image);
void image_close(struct image *image);
/* `path` may be "-". Replaces an image of that name. Returns its record, or NULL. */
json_t *image_import(const char *path, const char *name, struct error *error);
/* The same from a registry, under the name `reference`. If the registry still has what was pulled
 * before, that record is returned, with "unchanged". */
json_t *image_pull(const char *reference, struct error *error);
/* The same from a root file system's tar, which must have its end mark. Reads `fd` to its end and
 * leaves it open. Its settings are those of `like`, which may be NULL. */
json_t *image_import_root(int fd, const char *name, const struct image *like, struct error *error);
/* An array of records, by name; or NULL. */
json_t *image_list(struct error *error);
/* Only the name goes. */
MUST_CHECK bool image_remove(const char *name, struct error *error);
/* Removes the files that have no name, are not open and are not in use. None goes unless
 * `list_digests_in_use` returns true. */
void image_sweep(bool (*list_digests_in_use)(struct strings *digests));
