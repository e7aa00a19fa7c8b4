/* Packages come without depmod's tables, and the source may not be ours to write in. So depmod
 * works on links to the source, and the disk is made of the source's files and its tables. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"
#include "image/kernel.h"
#include "image/kernel/source.h"
#include "image/root.h"

const struct tool tool_depmod = {"depmod", "kmod"};

/* Not what depmod will write, nor the links to a kernel's sources. */
static bool is_wanted(int directory, const char *name)
{
    static const char *const lists[] = {"modules.builtin", "modules.builtin.modinfo",
                                        "modules.order"};
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (text_equal(name, lists[i]))
            return true;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
           !text_equal(name, "build") && !text_equal(name, "source");
}

static bool link_source(const char *modules, const char *links, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int directory = open(modules, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!list_directory(directory, ".", &names))
        return fail_errno(error, "cannot list %s", modules);
    for (size_t i = 0; i < names.count; i++) {
        char target[PATH_MAX], link[PATH_MAX];
        if (!path_join(target, modules, names.items[i], error) ||
            !path_join(link, links, names.items[i], error))
            return false;
        if (is_wanted(directory, names.items[i]) && symlink(target, link) < 0)
            return fail_errno(error, "cannot write in %s", links);
    }
    return true;
}

static bool squash(const char *links, const char *disk, struct error *error)
{
    static const char *const options[] = {"-comp",      "lz4",          "-all-root",
                                          "-root-mode", "755",          "-no-xattrs",
                                          "-quiet",     "-no-progress", "-exit-on-error"};
    AUTO_STRINGS struct strings names = {0}, arguments = {0};
    if (!list_directory(AT_FDCWD, links, &names))
        return fail_errno(error, "cannot list %s", links);
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_MAX], real[PATH_MAX];
        if (!path_join(path, links, names.items[i], error) || !realpath(path, real))
            return fail_errno(error, "cannot read %s", path);
        strings_add(&arguments, real);
    }
    strings_add(&arguments, disk);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        strings_add(&arguments, options[i]);
    return tool_run(&tool_mksquashfs, (const char *const *)arguments.items, NULL, NULL, error);
}

bool kernel_module_disk(const struct kernel_source *source, const char *work, const char *disk,
                        struct error *error)
{
    char base[PATH_MAX], links[PATH_MAX], usr[PATH_MAX];
    if (!path_join(base, work, "depmod", error) || !path_join(usr, base, "usr", error) ||
        !text_format(links, sizeof links, "%s/lib/modules/%s", base, source->version) ||
        !make_directories(links, 0700, error) || !link_source(source->modules, links, error))
        return false;
    /* Newer builds of depmod look in usr/lib. */
    if (symlink(".", usr) < 0)
        return fail_errno(error, "cannot write in %s", base);
    /* The host's own settings for depmod are not the guest's. */
    const char *const arguments[] = {"-b", base, "-C", "/dev/null", source->version, NULL};
    return tool_run(&tool_depmod, arguments, NULL, NULL, error) && squash(links, disk, error);
}
