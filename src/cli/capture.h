/* Captures in and out, as records. */
#pragma once

#include <pcap/pcap.h>

#include "base/files.h"
#include "bulkhead/frame.h"

struct capture {
    pcap_t *in, *out_format;
    pcap_dumper_t *out;
    const char *out_path;
    char partial_path[PATH_MAX]; /* empty when writing to a pipe or a device */
    bool has_nanoseconds;
    struct timeval time; /* of the last record read */
};

/* Reads all of `path` once, so that a bad file fails before anything is said about its frames.
 * "-" is standard input. `out_path` may be NULL, or the same file. */
MUST_CHECK bool capture_open(struct capture *capture, const char *path, const char *out_path,
                             struct error *error);
/* A longer record is cut, and `*length` tells its whole size. */
bool capture_next(struct capture *capture, uint8_t record[BH_RECORD_MAX], size_t *length);
/* With the time of the last record read. */
void capture_write(struct capture *capture, const uint8_t *record, size_t length);
/* The output replaces an older file only if `succeeded`. Returns whether all did succeed. */
MUST_CHECK bool capture_close(struct capture *capture, bool succeeded, struct error *error);
