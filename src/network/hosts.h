/* The allowed names that the guest has asked for: the address that stands for each, and what the
 * host's resolver says of it. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "base/table.h"
#include "policy/address.h"
#include "wire/names.h"

enum {
    HOSTS_MAX = 16384,
    HOST_ADDRESSES_MAX = 8,
    RESOLVER_THREADS_MAX = 32
};

struct resolution {
    int failure; /* getaddrinfo's, or 0 */
    size_t count;
    struct address addresses[HOST_ADDRESSES_MAX];
};

struct host {
    char name[NAME_SIZE];
    uint32_t synthetic;
    uint64_t types_asked; /* a bit for each type of record */
    struct resolution resolution;
    uint64_t fresh_until;
    bool resolving;
    struct list queued;  /* for a thread */
    struct list waiters; /* for the answer */
};

struct waiter {
    struct list node; /* take it out of its list to stop waiting */
    void (*resolved)(struct waiter *waiter, const struct resolution *resolution);
};

struct hosts {
    struct loop *loop;
    struct table by_name;
    struct range range; /* that the addresses come from; it may be set while the table is empty */
    struct host **by_index;
    struct watch answers;
    int threads_end;
    pthread_t each_thread[RESOLVER_THREADS_MAX];
    unsigned threads, busy;
    struct list queue;
};

/* For one that is in no table, and so has no address in the guest. */
void host_init(struct host *host, const char *name);

MUST_CHECK bool hosts_parse_range(const char *text, struct range *out, struct error *error);

MUST_CHECK bool hosts_open(struct hosts *hosts, struct loop *loop, struct error *error);
void hosts_close(struct hosts *hosts);
struct host *hosts_find(const struct hosts *hosts, const char *name);
/* NULL when the table is full. An address is never used for a second name. */
struct host *hosts_add(struct hosts *hosts, const char *name);
/* One name a line. Recalled into an empty table, each gets the address that it had. */
void hosts_format(const struct hosts *hosts, struct buffer *out);
void hosts_recall(struct hosts *hosts, char *lines);
struct host *hosts_by_address(const struct hosts *hosts, uint32_t synthetic);
/* Resolves off the event loop. With a recent answer at hand, `resolved` is called at once. */
void hosts_resolve(struct hosts *hosts, struct host *host, struct waiter *waiter);
