#include "vmm/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/process.h"
#include "base/units.h"

const struct tool tool_mke2fs = {"mke2fs", "e2fsprogs"};

int scratch_create(const char *path, uint64_t size, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0)
        return take_fd(&fd);
    error_set_errno(error, "cannot make a disk of %s as %s", format_size(size).text, path);
    return -1;
}

static bool make_file_system(int fd, const char *journal, struct error *error)
{
    char program[PATH_MAX];
    if (!tool_find(&tool_mke2fs, program, error))
        return false;
    /* The features are spelled out because the host's defaults may be newer than the guest's
     * kernel. */
    static const char features[] =
        "-Onone,extent,dir_index,filetype,flex_bg,large_file,huge_file,dir_nlink,extra_isize,"
        "ext_attr,sparse_super,sparse_super2,uninit_bg";
    const char *const argv[] = {
        program,
        "-qF",
        "-b4096",
        "-I256",
        "-i8192",
        "-m0",
        features,
        journal,
        "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,root_owner=0:0",
        "/proc/self/fd/3",
        NULL};
    const struct spawn spawn = {.argv = argv, .fds = (int[]){-1, -1, -1, fd}, .fd_count = 4};
    return child_run(&spawn, NULL, error);
}

/* Only a disk that outlives its guest needs a journal. */
bool scratch_format(int fd, bool is_kept, struct error *error)
{
    return make_file_system(fd, is_kept ? "-Ohas_journal" : "-O^has_journal", error) ||
           fail(error, "cannot make the sandbox's disk; the host's may be full: %s", error->text);
}

/* A small journal, since a reader replays it into the host's memory. */
bool scratch_format_volume(int fd, struct error *error)
{
    return make_file_system(fd, "-Jsize=32", error) ||
           fail(error, "cannot make the volume; the host's disk may be full: %s", error->text);
}
