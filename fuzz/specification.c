/* A stored specification. One that is read can be written, and then reads the same. */
#include "operations/specification.h"

#include "fuzz.h"

static bool read_and_write(const void *bytes, size_t length, struct buffer *written)
{
    AUTO_FREE struct specification *specification = allocate(1, sizeof *specification);
    struct error error;
    bool is_read = specification_parse(specification, bytes, length, &error);
    if (is_read && specification_complete(specification, &error))
        specification_format(specification, written);
    specification_free(specification);
    return is_read;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer once = {0}, twice = {0};
    if (!read_and_write(data, size, &once) || once.length == 0)
        return 0;
    INVARIANT(read_and_write(buffer_bytes(&once), once.length, &twice));
    INVARIANT(once.length == twice.length &&
              memcmp(buffer_bytes(&once), buffer_bytes(&twice), once.length) == 0);
    return 0;
}
