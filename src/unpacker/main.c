/* bulkhead-unpacker: reads one archive from standard input, in a jail.
 *
 * - tree SIZE: writes a guest's files into the working directory.
 * - package: the same for a Debian package.
 * - layer SIZE: writes a workspace to standard output as a file system, once descriptor 3 has
 * ended.
 * - decompress: to standard output.
 * - root: a root file system's tar, as a clean tar to standard output.
 * - image NAME: the same, or an archive of layers; flatten.h has the other descriptors. */
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "jail/jail.h"
#include "unpacker/archive.h"
#include "unpacker/erofs.h"
#include "unpacker/flatten.h"
#include "unpacker/limits.h"
#include "unpacker/package.h"
#include "wire/tree.h"

/* The spool may hold an archive, and then the layers that were in it. */
static bool run_flatten(const char *name, struct error *error)
{
    const struct flattening job = {.in = STDIN_FILENO,
                                   .out = STDOUT_FILENO,
                                   .spool = FLATTEN_SPOOL_FD,
                                   .settings = FLATTEN_SETTINGS_FD,
                                   .name = name,
                                   .allowance = EXPANSION_FREE};
    jail_self(&jail_converter, 2 * IMAGE_SIZE_MAX);
    return flatten(&job, error);
}

static bool run(int argc, char **argv, struct error *error)
{
    uint64_t size_max;
    if (argc == 3 && text_equal(argv[1], "tree") &&
        text_to_number(argv[2], strlen(argv[2]), INT64_MAX, &size_max)) {
        jail_self(&jail_unpacker, size_max);
        return tree_unpack(STDIN_FILENO, AT_FDCWD, size_max, error);
    }
    if (argc == 3 && text_equal(argv[1], "layer") &&
        text_to_number(argv[2], strlen(argv[2]), INT64_MAX, &size_max)) {
        jail_self(&jail_converter, size_max);
        return read(STDERR_FILENO + 1, &(char){0}, 1) == 0 &&
               erofs_write(STDIN_FILENO, STDOUT_FILENO, size_max, error);
    }
    archive_prepare();
    if (argc == 2 && text_equal(argv[1], "package")) {
        jail_self(&jail_unpacker, PACKAGE_SIZE_MAX);
        return package_unpack(STDIN_FILENO, AT_FDCWD, error);
    }
    if (argc == 2 && text_equal(argv[1], "root"))
        return run_flatten(NULL, error);
    if (argc == 3 && text_equal(argv[1], "image"))
        return run_flatten(argv[2], error);
    jail_self(&jail_converter, 0);
    if (argc == 2 && text_equal(argv[1], "decompress"))
        return archive_decompress(error);
    return fail(error, "bulkhead-unpacker was started wrongly");
}

int main(int argc, char **argv)
{
    struct error error;
    if (run(argc, argv, &error))
        _exit(0);
    say("%s", error.text);
    _exit(1);
}
