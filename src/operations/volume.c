/* `volume create`. Listing and removing need only the store. */
#include "base/units.h"
#include "operations/operations.h"
#include "vmm/scratch.h"

#define VOLUME_SIZE_MIN (128 * MIB)
#define VOLUME_SIZE_MAX (8192 * GIB)

bool operation_create_volume(const char *name, uint64_t size, struct error *error)
{
    if (size < VOLUME_SIZE_MIN || size > VOLUME_SIZE_MAX)
        return fail_as(ERROR_INVALID, error,
                       "--size must be between %s and %s; a size takes K, M or G, as in 2G",
                       format_size(VOLUME_SIZE_MIN).text, format_size(VOLUME_SIZE_MAX).text);
    return volume_create(name, size - size % (4 * KIB), scratch_format_volume, error);
}
