#include "init/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "init/disks.h"

#define MODPROBE "/proc/1/exe"
#define TABLE_SIZE_MAX (16 * MIB)

enum {
    KERNEL_DECOMPRESSES = 4 /* MODULE_INIT_COMPRESSED_FILE */
};

static bool insert(int directory, const char *path)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    int flags = strstr(path, ".ko.") ? KERNEL_DECOMPRESSES : 0;
    return syscall(SYS_finit_module, fd, "", flags) == 0 || errno == EEXIST;
}

/* Their names begin with a number that gives the order. */
bool modules_load_for_boot(struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, "/modules");
    if (!list_directory(directory, ".", &names))
        return fail_errno(error, "cannot list the guest's modules");
    for (size_t i = 0; i < names.count; i++) {
        if (!insert(directory, names.items[i]))
            return fail_errno(error, "the guest kernel refuses its module %s", names.items[i]);
        unlinkat(directory, names.items[i], 0);
    }
    return true;
}

static void name_tree(char path[PATH_MAX])
{
    struct utsname system;
    INVARIANT(uname(&system) == 0);
    text_format(path, PATH_MAX, "/lib/modules/%s", system.release);
}

/* Returns its text, which is empty if it cannot be read. */
static char *read_table(int tree, const char *name, struct buffer *table)
{
    AUTO_CLOSE int fd = openat(tree, name, O_RDONLY | O_CLOEXEC);
    if (!read_to_end(fd, TABLE_SIZE_MAX, table))
        buffer_free(table);
    return buffer_text(table);
}

/* Opening such a device loads its module. Lines are as in "tun net/tun c10:200". */
static void make_device_nodes(int tree)
{
    AUTO_BUFFER struct buffer table = {0};
    char *rest = read_table(tree, "modules.devname", &table);
    mkdir("/dev/net", 0755);
    mkdir("/dev/mapper", 0755);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        char name[64], major[8], minor[8], path[80];
        if (sscanf(line, "%*s %63s c%7[0-9]:%7[0-9]", name, major, minor) != 3)
            continue;
        bool is_for_all = text_equal(name, "fuse") || text_equal(name, "net/tun");
        text_format(path, sizeof path, "/dev/%s", name);
        mknod(path, S_IFCHR | (is_for_all ? 0666 : 0600),
              makedev((unsigned)strtoul(major, NULL, 10), (unsigned)strtoul(minor, NULL, 10)));
    }
}

/* A sandbox still runs if this fails, as it may on a full disk. */
void modules_offer(void)
{
    char path[PATH_MAX];
    struct error error;
    if (!disk_exists(SERIAL_MODULES))
        return;
    name_tree(path);
    const struct mount_point point = {NULL, path, "squashfs", MS_RDONLY | MS_NODEV, NULL};
    if (!make_directories(path, 0755, &error) || !disk_mount(SERIAL_MODULES, point, &error) ||
        !write_file("/proc/sys/kernel/modprobe", MODPROBE, strlen(MODPROBE), 0, &error)) {
        say("%s", error.text);
        return;
    }
    mount_note_as_lent(path);
    AUTO_CLOSE int tree = open_directory(AT_FDCWD, path);
    make_device_nodes(tree);
}

/* As in "/proc/1/exe -q -- fs-xfs". */
bool is_called_as_modprobe(int argc, char **argv)
{
    return argc == 4 && text_equal(argv[0], MODPROBE);
}

/* In names, - and _ are the same, except in the ranges of a pattern. */
static void use_underscores(char *name)
{
    for (bool in_range = false; *name; name++) {
        in_range = *name == '[' || (in_range && *name != ']');
        if (*name == '-' && !in_range)
            *name = '_';
    }
}

/* `line` lists the module's file and then all that it needs, of which the last is loaded first. */
static bool insert_listed(int tree, char *line)
{
    AUTO_STRINGS struct strings paths = {0};
    for (const char *path; (path = strsep(&line, ": "));)
        if (*path)
            strings_add(&paths, path);
    for (size_t i = paths.count; i > 0; i--)
        if (!insert(tree, paths.items[i - 1]))
            return false;
    return true;
}

static bool load_by_name(int tree, const char *name)
{
    AUTO_BUFFER struct buffer table = {0};
    char *rest = read_table(tree, "modules.dep", &table);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *colon = strchrnul(line, ':');
        const char *slash = memrchr(line, '/', (size_t)(colon - line));
        const char *file = slash ? slash + 1 : line;
        char each[NAME_MAX];
        text_format(each, sizeof each, "%.*s", (int)strcspn(file, "."), file);
        use_underscores(each);
        if (*colon && text_equal(each, name))
            return insert_listed(tree, line);
    }
    return false;
}

/* Lines are as in "alias PATTERN MODULE", and several may match. */
static bool load_by_alias(int tree, const char *alias)
{
    AUTO_BUFFER struct buffer table = {0};
    char *rest = read_table(tree, "modules.alias", &table);
    bool loaded = false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *kind = strsep(&line, " "), *pattern = strsep(&line, " ");
        if (!line || !text_equal(kind, "alias"))
            continue;
        use_underscores(pattern);
        if (fnmatch(pattern, alias, 0) == 0)
            loaded |= load_by_name(tree, line);
    }
    return loaded;
}

int modprobe(const char *wanted)
{
    char path[PATH_MAX];
    AUTO_FREE char *name = copy_string(wanted);
    use_underscores(name);
    name_tree(path);
    AUTO_CLOSE int tree = open_directory(AT_FDCWD, path);
    return !load_by_name(tree, name) && !load_by_alias(tree, name);
}
