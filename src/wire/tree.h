/* A directory tree as a stream. Unlike tar it has no paths: an entry has one name and lies in the
 * directory last entered, so it cannot spell a place outside the tree, or behind a link.
 *
 * Each entry: kind (1 byte), mode (2), seconds (8) and nanoseconds (4) of its time, the length of
 * its name (1), the name. A file or a link goes on with chunks, each after a 4-byte length, up to
 * an empty one. TREE_LEAVE is its kind alone, and the last one ends the stream. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

/* No result has this name, so a file of it can say something about the others. */
#define TREE_NOTES ".git"

enum tree_kind {
    TREE_LEAVE,
    TREE_DIRECTORY,
    TREE_FILE,
    TREE_LINK
};

enum {
    TREE_ENTRY_SIZE = 15, /* after the kind, before the name */
    TREE_CHUNK_MAX = 64 * KIB,
    TREE_DEPTH_MAX = 256,
    TREE_ENTRIES_MAX = 4 * 1000 * 1000,
    TREE_ENTRY_COST = 256, /* in bytes, against a limit on the size: what an inode takes */
};

struct tree_entry {
    int parent;
    const char *name;
    const char *path; /* from the top of the tree */
    struct stat status;
};

enum tree_choice {
    TREE_KEEP,
    TREE_SKIP,
    TREE_REPLACE,
    TREE_GRAFT,
    TREE_FAIL
};

struct tree_hooks {
    /* NULL keeps all. For TREE_REPLACE it gives a file's contents. For TREE_GRAFT it gives the
     * absolute paths, each with a NUL after it, that make up a directory in the entry's place. */
    enum tree_choice (*choose)(void *context, const struct tree_entry *entry,
                               struct buffer *contents, struct error *error);
    /* If set, sees the very bytes that are sent. A length of 0 ends each entry. */
    void (*sent)(void *context, const struct tree_entry *entry, const void *bytes, size_t length);
    void *context;
    /* If set, gives the names to look at in a directory, in place of all. Sets errno. */
    bool (*list)(void *context, int directory, const char *path, struct strings *names);
    /* If set, gives the contents of one more file, TREE_NOTES, which comes last at the top. */
    void (*write_notes)(void *context, struct buffer *notes);
};

/* Follows no link. Leaves out devices, sockets and pipes. Hard links become copies. */
MUST_CHECK bool tree_pack(int directory, int out, const struct tree_hooks *hooks,
                          struct error *error);

struct tree_target {
    int directory;
    uint64_t size_max;
    bool overwrite;       /* otherwise it only creates, so the directory should be empty */
    const char *top_name; /* if set, what entries at the top are called instead */
    bool takes_todays_time;
    bool keeps_newer; /* a file that is there stays, unless it is older than what comes */
};

/* Keeps no mode bit above 0777. */
MUST_CHECK bool tree_unpack_to(int in, const struct tree_target *target, struct error *error);

MUST_CHECK static inline bool tree_unpack(int in, int directory, uint64_t size_max,
                                          struct error *error)
{
    return tree_unpack_to(in, &(struct tree_target){.directory = directory, .size_max = size_max},
                          error);
}
