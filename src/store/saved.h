/* Saved memory: the directory `saved` of a paused sandbox or a snapshot. It counts only while it
 * has its saved.json, which says what machine it was taken from. Only the user can read it. */
#pragma once

#include "base/files.h"
#include "base/json.h"

#define SAVED_DIRECTORY "saved"
#define SAVING_DIRECTORY "saving" /* until it is whole */

#define SAVED_FACTS "saved.json"
#define SAVED_MEMORY "memory"
#define SAVED_DEVICES "devices" /* QEMU's stream, which only a QEMU reads */
#define SAVED_NAMES "names"     /* one a line, in the order of their addresses */
#define SAVED_AUTHORITY "authority"
#define SAVED_PLACEHOLDERS "placeholders" /* VAR=TEXT, one a line */
#define SAVED_KERNEL "kernel"
#define SAVED_INITRD "initrd"
#define SAVED_MODULES "modules"

/* These take the directory of a sandbox or a snapshot. */
bool saved_exists(int sandbox);
/* Returns a new, empty SAVING_DIRECTORY, or -1. */
int saved_begin(int sandbox, struct error *error);
/* Adds the checksum and the time of each file to `facts`, and writes all to the disk. */
MUST_CHECK bool saved_seal(int saving, json_t *facts, struct error *error);
MUST_CHECK bool saved_commit(int sandbox, struct error *error);
/* Before anything writes to the sandbox's disk, to which the memory would no longer fit. */
MUST_CHECK bool saved_discard(int sandbox, struct error *error);

struct saved {
    int directory; /* -1 if there is none */
    json_t *facts;
};

/* Fails if it is damaged or from a newer Bulkhead. Without `thoroughly`, a large file whose time of
 * change is as it was is taken to be whole. */
MUST_CHECK bool saved_open(struct saved *saved, int sandbox, bool thoroughly, struct error *error);
/* To read; or -1. */
int saved_file(const struct saved *saved, const char *name);
void saved_close(struct saved *saved);
