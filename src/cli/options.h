/* Commands and their options, described by tables from which both parsing and --help come. */
#pragma once

#include "base/error.h"

/* `field` is the part of the command's settings at the option's offset. */
typedef bool option_setter(void *field, const char *value, struct error *error);

/* A table ends with an entry that has no name. */
struct option_spec {
    const char *name;
    char letter;            /* 0 for none */
    const char *value_name; /* NULL if it takes none */
    option_setter *set;
    size_t offset;
    const char *help;
};

struct command {
    const char *name; /* with its group, as in "image ls" */
    const char *operands;
    const char *summary;
    const char *example;
    const struct option_spec *options;
    bool runs_program; /* the first operand ends our options, and the rest are its own */
    int (*main)(const struct command *command, char **arguments);
};

/* Leaves the operands in `arguments`, NULL-terminated. Prints the help and exits on --help. After a
 * mistake it still reads on, so that the caller knows where to report it. */
MUST_CHECK bool options_parse(const struct command *command, char **arguments, void *settings,
                              struct error *error);
/* Fails with the usage unless there are exactly so many. */
MUST_CHECK bool operands_expect(const struct command *command, char **operands, size_t count,
                                struct error *error);

option_setter set_flag;     /* bool */
option_setter set_text;     /* const char * */
option_setter set_size;     /* uint64_t */
option_setter set_duration; /* uint64_t, milliseconds above 0 */
option_setter set_count;    /* uint32_t above 0 */
option_setter set_mtu;      /* uint32_t */
option_setter set_quiet;    /* no field */
option_setter set_name;     /* const char *, of a sandbox or a gate */

/* Keeps the candidate that is most like a mistyped word, if any is like it at all. */
struct nearest {
    const char *word;
    const char *best;
    size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *candidate);
