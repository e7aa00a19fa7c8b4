/* Root file systems, as squashfs files named by their digest, and the names that point to them. */
#pragma once

#include "base/files.h"
#include "base/json.h"

#define BUILT_IN_IMAGE "busybox"

struct image {
    int fd;
    char digest[80]; /* empty for the built-in one */
};

/* Fails if the file is not what was imported. */
MUST_CHECK bool image_open(const char *name, struct image *image, struct error *error);
/* `path` may be "-". Replaces an image of that name. Returns its record, or NULL. */
json_t *image_import(const char *path, const char *name, struct error *error);
/* An array of records, by name; or NULL. */
json_t *image_list(struct error *error);
MUST_CHECK bool image_remove(const char *name, struct error *error);
