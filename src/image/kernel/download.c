/* What a machine with no network needs: the few files of the archive that an update reads. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/debian/archive.h"

bool kernel_download(const struct kernel_origin *origin, const char *directory, struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    AUTO_STRINGS struct strings packages = {0};
    struct kernel_offer offer;
    char real[PATH_MAX], saved[PATH_MAX], keys[PATH_MAX];
    if (mkdir(directory, 0777) < 0 || !realpath(directory, real))
        return fail_errno(error, "cannot make the new directory %s", directory);
    rmdir(real);
    text_format(saved, sizeof saved, "%s", real);
    path_to_parent(saved);
    if (!staging_open(&work, saved, error) || !path_join(saved, work.path, "saved", error) ||
        !path_join(keys, saved, "keys", error) ||
        !debian_find_kernel(origin, saved, &offer, error) ||
        !debian_fetch_kernel(&offer, &packages, error))
        return false;
    remove_tree(AT_FDCWD, keys);
    return rename(saved, real) == 0 || fail_errno(error, "cannot write %s", directory);
}
