/* A template on disk: a guest's memory, its disk and its devices' state, without their zeros. */
#pragma once

#include "base/buffer.h"

enum template_part {
    PART_MEMORY,
    PART_DISK,
    PART_DEVICES,
    PART_COUNT
};

struct template_file {
    const uint8_t *bytes; /* NULL if there is none */
    size_t size;
};

MUST_CHECK bool template_file_write(int out, int memory, int disk, const struct buffer *devices);
/* Looks only at its heading. */
MUST_CHECK bool template_file_open(struct template_file *file, int fd);
/* Writes one part to `fd`, where it belongs; or in a row, for PART_DEVICES. False if the part is
 * damaged, and then what was written must not be used. */
MUST_CHECK bool template_file_copy(const struct template_file *file, enum template_part part,
                                   int fd);
MUST_CHECK bool template_file_read_devices(const struct template_file *file,
                                           struct buffer *devices);
void template_file_close(struct template_file *file);
