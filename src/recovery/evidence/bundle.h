/* A bundle is a tar of files beneath evidence/, then manifest.json with a hash of each, and last
 * HEAD with the manifest's hash. It is written in one pass and needs no room but its own, so it can
 * leave a host whose disk is full through a pipe. */
#pragma once

#include "audit/values.h"
#include "base/digest.h"
#include "recovery/evidence/tar.h"

#define BUNDLE_DIRECTORY "evidence/"
#define BUNDLE_MANIFEST "manifest.json"
#define BUNDLE_HEAD "HEAD"
#define BUNDLE_EVENTS "events.jsonl"

enum {
    BUNDLE_FORMAT = 1,
    BUNDLE_FILES_MAX = 1000 * 1000
};

struct bundle {
    int fd;
    const char *label; /* for messages */
    uint64_t time, size;
    json_t *files;
    struct digester digester; /* of the member that is being written */
};

void bundle_open(struct bundle *bundle, int fd, const char *label);
MUST_CHECK bool bundle_add_bytes(struct bundle *bundle, const char *name, const void *bytes,
                                 size_t length, struct error *error);
MUST_CHECK bool bundle_add_json(struct bundle *bundle, const char *name, const json_t *value,
                                struct error *error);
/* The first `size` bytes of `fd`. With `is_sparse` its holes take no room. */
MUST_CHECK bool bundle_add_file(struct bundle *bundle, const char *name, int fd, uint64_t size,
                                bool is_sparse, struct error *error);
/* `facts` go into the manifest. */
MUST_CHECK bool bundle_finish(struct bundle *bundle, json_t *facts, struct digest *head,
                              struct error *error);
void bundle_close(struct bundle *bundle);

/* How the manifest describes a member. */
json_t *bundle_entry(const struct tar_member *member, const struct digest *digest);
