#include "store/disk_chain.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sparse_file.h"
#include "base/units.h"

static struct short_text name_of(size_t index)
{
    struct short_text name;
    text_format(name.text, sizeof name.text, UNDER_FORMAT, index);
    return name;
}

bool disk_chain_open(struct disk_chain *chain, int directory, struct error *error)
{
    for (chain->count = 0; chain->count < DISK_CHAIN_MAX; chain->count++) {
        int fd = openat(directory, name_of(chain->count).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return errno == ENOENT ||
                   fail_errno(error, "cannot open a layer of the sandbox's disk");
        chain->fds[chain->count] = fd;
    }
    return true;
}

bool disk_chain_link(const struct disk_chain *chain, int directory, struct error *error)
{
    for (size_t i = 0; i < chain->count; i++)
        if (!sparse_store(chain->fds[i], directory, name_of(i).text, true))
            return fail_errno(error, "cannot share a layer of the sandbox's disk");
    return true;
}

uint64_t disk_chain_size(const struct disk_chain *chain, int top)
{
    struct stat status = {0};
    fstat(chain->count ? chain->fds[0] : top, &status);
    return (uint64_t)status.st_size;
}

void disk_chain_remove(int directory)
{
    for (size_t i = 0; unlinkat(directory, name_of(i).text, 0) == 0;)
        i++;
}

void disk_chain_close(struct disk_chain *chain)
{
    while (chain->count > 0)
        close_fd(&chain->fds[--chain->count]);
}
