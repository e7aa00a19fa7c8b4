#include "image/unpack.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jail/launch.h"

bool unpack_bytes(const uint8_t *bytes, size_t length, struct buffer *out, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int input = memfd_create("compressed", MFD_CLOEXEC);
    if (input < 0 || !write_all(input, bytes, length) || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot hold a file in memory");
    if (!launch_own(&launch, "bulkhead-unpacker", &jail_converter, error))
        return false;
    strings_add(&launch.argv, "decompress");
    return child_run(launch_ready(&launch, &input, 1), out, error);
}

bool unpack_package(const char *package, const char *root, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int input = open(package, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return fail_errno(error, "cannot read %s", package);
    if (!make_directories(root, 0700, error) ||
        !launch_own(&launch, "bulkhead-unpacker", &jail_unpacker, error))
        return false;
    strings_add(&launch.argv, "package");
    launch.spawn.directory = root;
    return child_run(launch_ready(&launch, &input, 1), NULL, error) ||
           fail_within(error, "%s", path_last(package));
}
