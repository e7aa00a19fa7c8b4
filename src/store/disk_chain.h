/* A clone's disk is a qcow2 layer on top of its snapshot's. The files beneath it are `under.0`,
 * which is raw, `under.1` and so on. Nobody writes them, so all who need one have a hard link. */
#pragma once

#include "base/files.h"

#define UNDER_FORMAT "under.%zu"

enum {
    DISK_CHAIN_MAX = 16
};

struct disk_chain {
    int fds[DISK_CHAIN_MAX]; /* to read; the lowest first */
    size_t count;
};

/* Those in a sandbox's directory. It is empty unless that is a clone, or a snapshot of one. */
MUST_CHECK bool disk_chain_open(struct disk_chain *chain, int directory, struct error *error);
/* Gives another directory the same ones. */
MUST_CHECK bool disk_chain_link(const struct disk_chain *chain, int directory, struct error *error);
/* As the guest sees it. `top` is the sandbox's own file. */
uint64_t disk_chain_size(const struct disk_chain *chain, int top);
void disk_chain_remove(int directory);
void disk_chain_close(struct disk_chain *chain);
#define AUTO_DISK_CHAIN __attribute__((cleanup(disk_chain_close)))
