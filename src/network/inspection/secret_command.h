/* Runs a --secret-command, and again before its value expires, without holding up the loop. */
#pragma once

#include "base/helper.h"
#include "events/log.h"
#include "network/inspection/secret_output.h"

struct minter {
    struct secret *secret;
    struct loop *loop;
    struct event_log *log;
    /* With NULL once a renewal has failed. The value is wiped afterwards. */
    void (*deliver)(struct minter *minter, const struct minted *minted);
    void *context;

    struct helper command;
    struct watch output;
    char *printed; /* only while it runs */
    size_t printed_length;
    const char *fault; /* that made us end it */
    struct timer timer;
    uint64_t due; /* Unix time in milliseconds */
    uint64_t successes, failures_in_a_row;
    bool gave_up; /* the very first run failed */
    struct error failure;
};

/* Set the fields down to `context` first. */
void minter_start(struct minter *minter);
/* Call it after every turn of the loop. */
void minter_check(struct minter *minter);
void minter_stop(struct minter *minter);
