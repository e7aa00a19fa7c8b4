#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/distribution.h"
#include "base/process.h"
#include "image/root.h"
#include "image/shelf.h"

#define RECIPE_VERSION "2"

const struct tool tool_mksquashfs = {"mksquashfs", "squashfs-tools"};

static bool is_static(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    if (pread(fd, &file, sizeof file, 0) != sizeof file ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < file.e_phnum; i++)
        if (pread(fd, &segment, sizeof segment, (off_t)(file.e_phoff + i * sizeof segment)) < 0 ||
            segment.p_type == PT_INTERP)
            return false;
    return true;
}

bool root_find_busybox(char path[PATH_MAX], struct error *error)
{
    /* SUSE and Alpine install the static one beside the other. */
    static const char *const names[] = {"busybox-static", "busybox.static", "busybox"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names) && !found; i++)
        found = tool_find(&(struct tool){names[i], "busybox-static"}, path, error);
    return found &&
           (is_static(path) ||
            fail(error, "%s needs shared libraries; install a static one (%s), or use --image",
                 path, distribution_install_advice("busybox-static").text));
}

static bool put_file(const char *root, const char *name, const void *bytes, size_t length,
                     mode_t mode, struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, root, name, error) && write_file(path, bytes, length, mode, error) &&
           (chmod(path, mode) == 0 || fail_errno(error, "cannot write %s", path));
}

static bool lay_out(const char *root, const char *program, struct error *error)
{
    static const char *const directories[] = {"", "bin", "etc", "usr", "var", "var/log"};
    static const char *const links[][2] = {
        {"bin", "sbin"}, {"../bin", "usr/bin"}, {"../bin", "usr/sbin"}, {"../tmp", "var/tmp"}};
    static const char users[] =
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
    static const char groups[] = "root:x:0:\nnogroup:x:65534:\n";
    AUTO_BUFFER struct buffer bytes = {0}, applets = {0};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (!path_join(path, root, directories[i], error) || mkdir(path, 0) < 0 ||
            chmod(path, 0755) < 0)
            return fail_errno(error, "cannot write in %s", root);
    if (!read_file(program, 64 * MIB, &bytes, error) ||
        !put_file(root, "bin/busybox", buffer_bytes(&bytes), bytes.length, 0755, error) ||
        !put_file(root, "etc/passwd", users, strlen(users), 0644, error) ||
        !put_file(root, "etc/group", groups, strlen(groups), 0644, error) ||
        !tool_run(&(struct tool){program, "busybox-static"}, (const char *[]){"--list", NULL}, NULL,
                  &applets, error))
        return false;
    AUTO_CLOSE int top = open_directory(AT_FDCWD, root), bin = open_directory(top, "bin");
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlinkat(links[i][0], top, links[i][1]) < 0)
            return fail_errno(error, "cannot write in %s", root);
    char *rest = buffer_text(&applets);
    for (const char *applet; (applet = strsep(&rest, "\n"));)
        if (*applet && !text_equal(applet, "busybox") && symlinkat("busybox", bin, applet) < 0)
            return fail_errno(error, "cannot write in %s", root);
    return true;
}

/* With a fixed time, so that the same busybox gives the same digest on every host. */
static bool squash(const char *root, const char *built, struct error *error)
{
    char program[PATH_MAX];
    const char *const argv[] = {program, root,   built,    "-all-root",    "-no-xattrs", "-noI",
                                "-noD",  "-noF", "-quiet", "-no-progress", NULL};
    const struct spawn spawn = {.argv = argv,
                                .env = (const char *[]){"SOURCE_DATE_EPOCH=1000000000", NULL}};
    return tool_find(&tool_mksquashfs, program, error) &&
           (child_run(&spawn, NULL, error) || fail(error, "mksquashfs failed: %s", error->text));
}

/* The file is named by its digest, and `link` points to it. */
static bool build(const char *program, const char *cache, const char *link, struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    char root[PATH_MAX], built[PATH_MAX], image[PATH_MAX];
    if (!staging_open(&work, cache, error) || !path_join(root, work.path, "root", error) ||
        !path_join(built, work.path, "image", error) || !lay_out(root, program, error) ||
        !squash(root, built, error) || !read_file(built, 64 * MIB, &bytes, error))
        return false;
    struct digest digest = digest_of(buffer_bytes(&bytes), bytes.length);
    return path_join(image, cache, digest.hex, error) &&
           replace_file(image, buffer_bytes(&bytes), bytes.length, error) &&
           ((unlink(built) == 0 && symlink(digest.hex, built) == 0 && rename(built, link) == 0) ||
            fail_errno(error, "cannot write %s", link));
}

/* The superblock says how many bytes are in use. */
static bool looks_whole(int fd)
{
    enum {
        USED_SIZE_OFFSET = 40
    };
    char magic[4];
    uint64_t used;
    struct stat status;
    return fstat(fd, &status) == 0 && pread(fd, magic, sizeof magic, 0) == sizeof magic &&
           memcmp(magic, "hsqs", sizeof magic) == 0 &&
           pread(fd, &used, sizeof used, USED_SIZE_OFFSET) == sizeof used &&
           used <= (uint64_t)status.st_size;
}

static bool open_cached(const char *link, struct image *image)
{
    struct digest digest = {""};
    AUTO_CLOSE int fd = open(link, O_RDONLY | O_CLOEXEC);
    if (!looks_whole(fd) || readlink(link, digest.hex, sizeof digest.hex - 1) < 0)
        return false;
    image->fd = take_fd(&fd);
    return text_format(image->digest, sizeof image->digest, DIGEST_PREFIX "%s", digest.hex);
}

bool root_open_built_in(struct image *image, struct error *error)
{
    char program[PATH_MAX], cache[PATH_MAX], link[PATH_MAX];
    struct digest key;
    if (!root_find_busybox(program, error) || !home_directory(HOME_CACHE, "busybox", cache, error))
        return false;
    if (!digest_of_identity(program, RECIPE_VERSION, &key))
        return fail_errno(error, "cannot read %s", program);
    return path_join(link, cache, key.hex, error) &&
           (open_cached(link, image) ||
            (build(program, cache, link, error) &&
             (open_cached(link, image) || fail_errno(error, "cannot read %s", link))));
}
