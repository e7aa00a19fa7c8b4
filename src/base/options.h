/* Options, described by tables. They are read from arguments, or by name from anywhere else. */
#pragma once

#include "base/error.h"

/* `field` is the part of the settings at the option's offset. */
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

struct option_reader {
    const char *command; /* for messages */
    const struct option_spec *options;
    bool runs_program;   /* the first operand ends our options, and the rest are its own */
    bool help_was_asked; /* then nothing after --help has been read */
};

/* Leaves the operands in `arguments`, NULL-terminated. After a mistake it still reads on, so that
 * the caller knows where to report it. */
MUST_CHECK bool options_read(struct option_reader *reader, char **arguments, void *settings,
                             struct error *error);
MUST_CHECK bool option_apply(const struct option_spec *option, void *settings, const char *value,
                             struct error *error);

option_setter set_flag;     /* bool */
option_setter set_text;     /* const char * */
option_setter add_text;     /* struct strings */
option_setter set_size;     /* uint64_t */
option_setter set_duration; /* uint64_t, milliseconds above 0 */
option_setter set_count;    /* uint32_t above 0 */
option_setter set_quiet;    /* no field */

/* Keeps the candidate that is most like a mistyped word, if any is like it at all. */
struct nearest {
    const char *word;
    const char *best;
    size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *candidate);
