/* Turns an archive into one clean tar. It first builds the final tree from the headers alone, and
 * then copies only the data that is still in it. */
#pragma once

#include "base/error.h"

/* Where the unpacker finds its descriptors, after the standard three. */
/* What begins a setting that is neither the User nor a variable, whose name cannot be empty. */
#define SETTING_ENTRYPOINT "=entrypoint="
#define SETTING_CMD "=cmd="
#define SETTING_WORKDIR "=workdir="

enum {
    FLATTEN_SPOOL_FD = 3,
    FLATTEN_SETTINGS_FD,
    FLATTEN_FD_COUNT
};

struct flattening {
    int in;
    int out; /* once all is accepted: the latest time of any file as a uint32_t, and then the tar */
    int spool;        /* an empty file */
    int settings;     /* gets what manifest_settings() gives, if there is a manifest */
    const char *name; /* chooses among several images; NULL if the input can only be a root */
    uint64_t allowance;
};

MUST_CHECK bool flatten(const struct flattening *job, struct error *error);
