#include "base/sparse_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

enum {
    PAGE = 4 * KIB,
    BLOCK = 256 * KIB
};

/* Each step is reversible, so any one changed word shows. */
uint64_t quick_checksum(const uint64_t seeds[3], const uint8_t *bytes, size_t length)
{
    enum {
        LANES = 4
    };
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t lanes[LANES] = {seeds[0], seeds[1], seeds[2]}, words[LANES], sum = 0;
    size_t at = 0;
    for (; at + sizeof words <= length; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++)
            lanes[i] = __builtin_bswap64((lanes[i] ^ words[i]) * odd);
    }
    for (size_t i = 0; i < LANES; i++)
        sum = (sum ^ lanes[i]) * odd;
    for (; at < length; at++)
        sum = (sum ^ bytes[at]) * odd;
    return sum;
}

/* Within one file system, copy_file_range() shares the blocks where it can. */
static bool copy_range(int from, int to, off_t at, off_t end, bool is_same_system)
{
    while (at < end) {
        off_t place = at;
        if (!is_same_system && lseek(to, at, SEEK_SET) < 0)
            return false;
        ssize_t count = is_same_system
                            ? copy_file_range(from, &at, to, &place, (size_t)(end - at), 0)
                            : sendfile(to, from, &at, (size_t)(end - at));
        if (count == 0)
            errno = EIO;
        if (count <= 0)
            return false;
    }
    return true;
}

bool sparse_copy(int from, int to)
{
    struct stat source, target;
    if (fstat(from, &source) < 0 || fstat(to, &target) < 0 ||
        (target.st_size < source.st_size && ftruncate(to, source.st_size) < 0))
        return false;
    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0; at = end)
        if ((end = lseek(from, at, SEEK_HOLE)) < 0 ||
            !copy_range(from, to, at, end, source.st_dev == target.st_dev))
            return false;
    return errno == ENXIO;
}

bool sparse_checksum(int fd, uint64_t *sum)
{
    static const uint8_t zeros[PAGE];
    AUTO_FREE uint8_t *bytes = allocate(BLOCK, 1);
    *sum = (uint64_t)lseek(fd, 0, SEEK_END);
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += BLOCK) {
        at -= at % PAGE;
        ssize_t count = pread(fd, bytes, BLOCK, at);
        if (count < 0)
            return false;
        for (size_t page = 0; page < (size_t)count; page += PAGE) {
            size_t length = MIN(PAGE, (size_t)count - page);
            if (memcmp(bytes + page, zeros, length) != 0)
                *sum += quick_checksum((uint64_t[3]){(uint64_t)at + page}, bytes + page, length);
        }
    }
    return errno == ENXIO;
}

bool sparse_store(int fd, int directory, const char *name, bool may_link)
{
    char path[32];
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    if (may_link && linkat(AT_FDCWD, path, directory, name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    AUTO_CLOSE int copy = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    return copy >= 0 && sparse_copy(fd, copy);
}

int memory_file_of(const void *bytes, size_t length)
{
    AUTO_CLOSE int fd = memfd_create("bytes", MFD_CLOEXEC);
    return fd >= 0 && write_all(fd, bytes, length) && lseek(fd, 0, SEEK_SET) == 0 ? take_fd(&fd)
                                                                                  : -1;
}
