/* A private file that gets its name only once it is whole and on the disk, and replaces nothing. */
#pragma once

#include "base/files.h"

struct output_file {
    int fd;
    const char *path; /* NULL for standard output */
    const char *label;
    char directory[PATH_MAX];
    char partial[PATH_MAX]; /* its name meanwhile, on a file system where it needs one */
};

/* "-" is standard output. */
MUST_CHECK bool output_file_open(struct output_file *file, const char *path, struct error *error);
MUST_CHECK bool output_file_commit(struct output_file *file, struct error *error);
void output_file_close(struct output_file *file);
#define AUTO_OUTPUT_FILE __attribute__((cleanup(output_file_close)))
