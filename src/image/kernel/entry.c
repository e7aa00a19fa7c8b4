#include "image/kernel/entry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "image/cpio.h"

#define MODULE_DISK "modules.squashfs"

enum {
    FILE_MAX = 256 * MIB,
    OLD_INITRD_SECONDS = 7 * 24 * 3600
};

static bool store(const char *directory, const char *name, const void *bytes, size_t length,
                  struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, directory, name, error) &&
           replace_file_durably(path, bytes, length, 0600, error);
}

static bool load(const char *directory, const char *name, struct buffer *out, struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, directory, name, error) && read_file(path, FILE_MAX, out, error);
}

static bool store_module_disk(const struct kernel_source *source, const char *work,
                              const char *built, struct error *error)
{
    char path[PATH_MAX];
    if (!source->modules[0]) {
        notify("there are no modules for Linux %s in ../lib/modules beside %s, so its drivers must "
               "be built in",
               source->version, source->image);
        return true;
    }
    if (!path_join(path, built, MODULE_DISK, error) ||
        !kernel_module_disk(source, work, path, error))
        return false;
    AUTO_CLOSE int disk = open(path, O_RDONLY | O_CLOEXEC);
    return fsync(disk) == 0 || fail_errno(error, "cannot write %s", path);
}

bool entry_build(const struct kernel_source *source, const char *work, const char *entry,
                 struct error *error)
{
    AUTO_BUFFER struct buffer image = {0}, modules = {0};
    char built[PATH_MAX];
    bool has_erofs;
    if (!kernel_image_read(source->image, &image, error) ||
        !kernel_boot_modules(source, &modules, &has_erofs, error) ||
        !path_join(built, work, "built", error) || !make_directories(built, 0700, error) ||
        !store(built, "kernel", buffer_bytes(&image), image.length, error) ||
        !store(built, "modules", buffer_bytes(&modules), modules.length, error) ||
        !store_module_disk(source, work, built, error) ||
        (has_erofs && !store(built, "has-erofs", "", 0, error)) ||
        !store(built, "version", source->version, strlen(source->version), error))
        return false;
    remove_tree(AT_FDCWD, entry);
    return rename(built, entry) == 0 || fail_errno(error, "cannot write %s", entry);
}

bool entry_is_whole(const char *entry)
{
    static const char *const parts[] = {"kernel", "modules", "version"};
    char path[PATH_MAX];
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!path_join(path, entry, parts[i], &ignored) || !path_exists(path))
            return false;
    return true;
}

static void remove_old_initrds(const char *entry)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, entry);
    struct stat status;
    if (!list_directory(directory, ".", &names))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], "initrd-") &&
            fstatat(directory, names.items[i], &status, 0) == 0 &&
            MAX(status.st_atime, status.st_mtime) + OLD_INITRD_SECONDS < time(NULL))
            unlinkat(directory, names.items[i], 0);
}

static bool ensure_initrd(const char *entry, char initrd[PATH_MAX], struct error *error)
{
    char init[PATH_MAX], name[80];
    struct digest key;
    if (!own_program("bulkhead-init", init, error))
        return false;
    if (!digest_of_identity(init, ENTRY_FORMAT, &key))
        return fail_errno(error, "cannot read %s", init);
    text_format(name, sizeof name, "initrd-%.16s", key.hex);
    if (!path_join(initrd, entry, name, error))
        return false;
    if (path_exists(initrd))
        return true;
    AUTO_BUFFER struct buffer archive = {0}, program = {0};
    if (!load(entry, "modules", &archive, error) || !read_file(init, FILE_MAX, &program, error))
        return false;
    cpio_add(&archive, "init", S_IFREG | 0755, buffer_bytes(&program), program.length);
    cpio_finish(&archive);
    remove_old_initrds(entry);
    return replace_file(initrd, buffer_bytes(&archive), archive.length, error);
}

bool entry_describe(const char *entry, struct kernel *kernel, struct error *error)
{
    char marker[PATH_MAX];
    AUTO_BUFFER struct buffer version = {0};
    if (!load(entry, "version", &version, error) || !path_join(marker, entry, "has-erofs", error) ||
        !path_join(kernel->module_disk, entry, MODULE_DISK, error))
        return false;
    text_format(kernel->version, sizeof kernel->version, "%s", buffer_text(&version));
    kernel->has_erofs = path_exists(marker);
    if (!path_exists(kernel->module_disk))
        kernel->module_disk[0] = '\0';
    return path_join(kernel->image, entry, "kernel", error);
}

bool entry_open(const char *entry, struct kernel *kernel, struct error *error)
{
    return entry_describe(entry, kernel, error) && ensure_initrd(entry, kernel->initrd, error);
}
