/* The one table of `run`'s options. Every front takes its share from here, and a kept sandbox is
 * stored as the options that would make it again. */
#pragma once

#include "operations/option_values.h"

enum option_use {
    FOR_RUN = 1 << 0,
    FOR_EXEC = 1 << 1,
    FOR_START = 1 << 2,
    FOR_MCP = 1 << 3,
    FOR_FLEET = 1 << 4,   /* on the command line of `fleet run` */
    FOR_REQUEST = 1 << 5, /* in what that sends: nothing that touches the node itself */
    FOR_FLEET_RESULT = 1 << 6,
    FOR_STORE = 1 << 7,
    FOR_FORK = 1 << 8,
    FOR_SERVE = 1 << 9,
    /* Not a use: each value adds to the earlier ones, where otherwise the last would count. */
    REPEATS = 1 << 10,
    /* Nor are these. In a profile, ~/ is the user's home in the paths of the first two. */
    HOST_INPUT = 1 << 11, /* its value begins with a path that we read; relative to its profile */
    HOST_PLACE = 1 << 12, /* a path that is relative to the current directory even there */
    FIXED = 1 << 13,      /* a sandbox's disk is made with it, so an agent's keeps the first */
};

struct specification;

struct run_option {
    struct option_spec spec; /* its offset is in a `struct specification` */
    unsigned uses;
    option_writer *write; /* for FOR_REQUEST and FOR_STORE */
};

/* It ends with an entry that has no name. */
extern const struct run_option run_options[];

/* NULL if there is none of that name for that use. */
const struct run_option *run_option_find(const char *name, enum option_use use);
/* Adds the values that it has in `specification`. */
void run_option_write(const struct run_option *option, const struct specification *specification,
                      struct strings *values);
/* The name of one that `specification` has a value for, is for `use`, and is for none of `except`;
 * or NULL. */
const char *run_option_first_given(const struct specification *specification, enum option_use use,
                                   unsigned except);
/* A new table: those for `use`, and then `more`, which may be NULL. */
struct option_spec *run_options_for(enum option_use use, const struct option_spec *more);
