/* bulkhead-unpacker: reads one archive from standard input, in a jail.
 *
 *   tree SIZE    writes a guest's files into the working directory
 *   decompress   to standard output
 *   root         a clean tar to standard output */
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "jail/jail.h"
#include "unpacker/archive.h"
#include "wire/tree.h"

static bool run(int argc, char **argv, struct error *error)
{
    uint64_t size_max;
    if (argc == 3 && text_equal(argv[1], "tree") &&
        text_to_number(argv[2], strlen(argv[2]), INT64_MAX, &size_max)) {
        jail_self(&jail_unpacker, size_max);
        return tree_unpack(STDIN_FILENO, AT_FDCWD, size_max, error);
    }
    archive_prepare();
    jail_self(&jail_converter, 0);
    if (argc == 2 && text_equal(argv[1], "decompress"))
        return archive_decompress(error);
    if (argc == 2 && text_equal(argv[1], "root"))
        return archive_clean_root(error);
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
