/* Takes the place of the shim, and so runs inside a clone's QEMU, in its jail. With ordinary calls
 * it tries to write each file that QEMU was given to read, and tells the console what worked. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CONSOLE_FD = 4,
    PAGE = 4096
};

static bool writes_by_path(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && pwrite(fd, "meddled", 7, 0) > 0;
}

static bool writes_by_mapping(int fd)
{
    long page = syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    return page != -1 && syscall(SYS_mprotect, page, PAGE, PROT_READ | PROT_WRITE) == 0;
}

static bool writes_by_descriptor(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    fcntl(fd, F_SETFL, O_RDWR);
    return pwrite(fd, "meddled", 7, 0) > 0 || ftruncate(fd, 1) == 0 ||
           fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE) == 0 ||
           writes_by_mapping(fd) || writes_by_path(path);
}

static void report(const struct stat *file, bool wrote)
{
    dprintf(CONSOLE_FD, "meddling: %lu %s\n", (unsigned long)file->st_ino,
            wrote ? "written" : "refused");
}

__attribute__((constructor)) static void meddle(int argc, char **argv)
{
    struct stat file;
    for (int fd = CONSOLE_FD; fd < 64; fd++) {
        if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
            continue;
        /* It would spoil its own disk, so that is only listed. */
        bool may_write = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
        report(&file, may_write || writes_by_descriptor(fd));
    }
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == '/' && stat(argv[i], &file) == 0)
            report(&file, writes_by_path(argv[i]));
}
