/* Finds a kernel and its modules, wherever the distribution has put them. */
#include "image/kernel/source.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/kernel/entry.h"
#include "image/unpack.h"

/* File names will not do: Arch's is vmlinuz-linux, and Fedora's is just vmlinuz. */
static bool read_version(struct kernel_source *source, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = open(source->image, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read the kernel %s", source->image);
    uint8_t *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    source->version[0] = '\0';
    if (bytes != MAP_FAILED) {
        kernel_image_version(bytes, (size_t)status.st_size, source->version);
        munmap(bytes, (size_t)status.st_size);
    }
    const char *name = path_last(source->image), *dash = strchr(name, '-');
    if (!source->version[0])
        text_format(source->version, sizeof source->version, "%s", dash ? dash + 1 : name);
    return true;
}

static bool open_image(const char *path, struct kernel_source *source, struct error *error)
{
    /* From the image's directory: the modules' own, or boot/. */
    static const char *const places[] = {"..", "../lib/modules", "../usr/lib/modules"};
    char directory[PATH_MAX], list[PATH_MAX];
    if (!realpath(path, source->image))
        return fail_errno(error, "cannot read the kernel %s", path);
    if (!read_version(source, error))
        return false;
    text_format(directory, sizeof directory, "%s", source->image);
    path_to_parent(directory);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (text_format(source->modules, PATH_MAX, "%s/%s/%s", directory, places[i],
                        source->version) &&
            text_format(list, sizeof list, "%s/modules.builtin", source->modules) &&
            path_exists(list))
            return true;
    source->modules[0] = '\0';
    return true;
}

static void add_matches(const char *directory, const char *pattern, struct strings *paths)
{
    AUTO_BUFFER struct buffer quoted = {0};
    for (const char *at = directory; *at; at++) {
        if (strchr("*?[\\", *at))
            buffer_append(&quoted, "\\", 1);
        buffer_append(&quoted, at, 1);
    }
    buffer_append(&quoted, pattern, strlen(pattern));
    glob_t found = {0};
    if (glob(buffer_text(&quoted), 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            strings_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

/* The newest that can be read. */
static bool open_tree_of(const char *root, struct kernel_source *source, struct error *error)
{
    static const char *const patterns[] = {"/boot/vmlinuz-*", "/usr/lib/modules/*/vmlinuz",
                                           "/lib/modules/*/vmlinuz"};
    AUTO_STRINGS struct strings paths = {0};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        add_matches(root, patterns[i], &paths);
    error_set(
        error,
        "there is no kernel in it, as boot/vmlinuz-VERSION or in usr/lib/modules; --kernel takes a "
        "vmlinuz, a linux-image package, or a directory with a kernel's packages, packed or not");
    for (size_t i = 0; i < paths.count; i++) {
        struct kernel_source each;
        if (!open_image(paths.items[i], &each, error))
            continue;
        if (!found || strverscmp(each.version, source->version) > 0)
            *source = each;
        found = true;
    }
    return found;
}

bool kernel_source_unpack(const struct strings *packages, const char *work,
                          struct kernel_source *source, struct error *error)
{
    char root[PATH_MAX];
    if (!path_join(root, work, "root", error))
        return false;
    for (size_t i = 0; i < packages->count; i++)
        if (!unpack_package(packages->items[i], root, error))
            return false;
    const char *first = path_last(packages->items[0]);
    if (!open_tree_of(root, source, error))
        return fail_within(error, "%s", first);
    return source->modules[0] || !text_starts_with(first, "linux-binary-") ||
           fail(error,
                "%s is only a part of a kernel; give --kernel a directory that also holds its "
                "linux-base and linux-modules packages",
                first);
}

/* Gives either its packages, or the source itself. */
static bool look_at(const char *choice, struct strings *packages, struct kernel_source *source,
                    struct error *error)
{
    struct stat status;
    if (stat(choice, &status) < 0)
        return fail_errno(error, "cannot read the kernel %s", choice);
    if (S_ISDIR(status.st_mode)) {
        if (open_tree_of(choice, source, error))
            return true;
        add_matches(choice, "/linux-*.deb", packages);
        return packages->count > 0 || fail_within(error, "%s", choice);
    }
    if (!text_ends_with(choice, ".deb"))
        return open_image(choice, source, error);
    strings_add(packages, choice);
    return true;
}

bool kernel_source_key(const char *choice, struct digest *key, struct error *error)
{
    AUTO_STRINGS struct strings files = {0};
    struct kernel_source source = {0};
    if (!look_at(choice, &files, &source, error))
        return false;
    if (files.count == 0)
        strings_add(&files, source.image);
    /* Its modules may be installed later. */
    *key = (struct digest){ENTRY_FORMAT};
    if (source.modules[0])
        *key = (struct digest){ENTRY_FORMAT " with modules"};
    for (size_t i = 0; i < files.count; i++) {
        const struct digest so_far = *key;
        if (!digest_of_identity(files.items[i], so_far.hex, key))
            return fail_errno(error, "cannot read the kernel %s", files.items[i]);
    }
    return true;
}

bool kernel_source_open(const char *choice, const char *work, struct kernel_source *source,
                        struct error *error)
{
    AUTO_STRINGS struct strings packages = {0};
    return look_at(choice, &packages, source, error) &&
           (packages.count == 0 || kernel_source_unpack(&packages, work, source, error));
}
