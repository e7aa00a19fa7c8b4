#include "vmm/private_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "base/sparse_file.h"

/* Of an entry in /proc/PID/pagemap. */
#define IS_PRESENT (UINT64_C(1) << 63)
#define IS_SWAPPED (UINT64_C(1) << 62)
#define IS_FILES (UINT64_C(1) << 61)

enum {
    PAGE = 4 * KIB,
    BATCH = 256
};

static int open_of(pid_t pid, const char *name)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* By its name, since some file systems show another inode number there. 0 if it is not found. */
static uint64_t find_mapping(pid_t qemu)
{
    AUTO_BUFFER struct buffer maps = {0};
    AUTO_CLOSE int fd = open_of(qemu, "maps");
    char *rest = read_to_end(fd, 16 * MIB, &maps) ? buffer_text(&maps) : NULL;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " rw-p 00000000 ") &&
            (text_ends_with(line, "/memory") || text_ends_with(line, "/memory (deleted)")))
            return strtoull(line, NULL, 16);
    return 0;
}

static bool is_own(uint64_t entry)
{
    return entry & (IS_PRESENT | IS_SWAPPED) && !(entry & IS_FILES);
}

static bool copy_own_pages(int pagemap, int memory, uint64_t address, uint64_t size, int out)
{
    AUTO_FREE uint8_t *bytes = allocate(BATCH, PAGE);
    for (uint64_t at = 0; at < size; at += BATCH * PAGE) {
        uint64_t entries[BATCH];
        if (pread(pagemap, entries, sizeof entries,
                  (off_t)((address + at) / PAGE * sizeof *entries)) != sizeof entries)
            return false;
        for (size_t first = 0, end; first < BATCH; first = end + 1) {
            for (end = first; end < BATCH && is_own(entries[end]);)
                end++;
            size_t length = (end - first) * PAGE;
            uint64_t place = at + first * PAGE;
            if (length &&
                (pread(memory, bytes, length, (off_t)(address + place)) != (ssize_t)length ||
                 pwrite(out, bytes, length, (off_t)place) != (ssize_t)length))
                return false;
        }
    }
    return true;
}

int private_memory_copy(pid_t qemu, int snapshot, struct error *error)
{
    AUTO_CLOSE int pagemap = open_of(qemu, "pagemap"), memory = open_of(qemu, "mem");
    uint64_t address = memory >= 0 ? find_mapping(qemu) : 0;
    if (pagemap < 0 || !address) {
        error_set(error, "cannot read a clone's memory through /proc; kernel.yama.ptrace_scope "
                         "must be 0 or 1, or the clone started with --no-sharing");
        return -1;
    }
    AUTO_CLOSE int copy = memfd_create("clone", MFD_CLOEXEC);
    if (copy >= 0 && sparse_copy(snapshot, copy) &&
        copy_own_pages(pagemap, memory, address, (uint64_t)lseek(copy, 0, SEEK_END), copy))
        return take_fd(&copy);
    error_set_errno(error, "cannot copy the clone's memory");
    return -1;
}
