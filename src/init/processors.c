#include "init/processors.h"

#include "base/files.h"
#include "base/text.h"

bool processors_start_rest(struct error *error)
{
    for (unsigned number = 1;; number++) {
        char path[64];
        text_format(path, sizeof path, "/sys/devices/system/cpu/cpu%u/online", number);
        if (!path_exists(path))
            return true;
        if (!write_file(path, "1", 1, 0, error))
            return fail_within(error, "cannot start processor %u; lower --cpus", number);
    }
}
