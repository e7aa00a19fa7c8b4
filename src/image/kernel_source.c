#include "image/kernel_source.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "jail/launch.h"

#define IMAGE_PREFIX "vmlinuz-"

#define IMAGE_SIZE_MAX (256 * MIB)

/* The x86 boot protocol's header. */
enum {
    SETUP_SECTORS = 0x1f1,
    BOOT_MAGIC = 0x202,
    PAYLOAD_PLACE = 0x248,
    SECTOR_SIZE = 512
};

static bool open_image(const char *path, struct kernel_source *source, struct error *error)
{
    static const char *const places[] = {"../lib/modules", "../usr/lib/modules"};
    char directory[PATH_MAX];
    if (!realpath(path, source->image))
        return fail_errno(error, "cannot read the kernel %s", path);
    const char *name = path_last(source->image);
    const char *dash = text_starts_with(name, "vmlinu") ? strchr(name, '-') : NULL;
    text_format(source->version, sizeof source->version, "%s", dash ? dash + 1 : name);
    text_format(directory, sizeof directory, "%s", source->image);
    path_to_parent(directory);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (text_format(source->modules, PATH_MAX, "%s/%s/%s", directory, places[i],
                        source->version) &&
            path_exists(source->modules))
            return true;
    source->modules[0] = '\0';
    return true;
}

static bool open_tree_of(const char *root, struct kernel_source *source, struct error *error)
{
    char boot[PATH_MAX], path[PATH_MAX];
    AUTO_STRINGS struct strings names = {0};
    const char *newest = NULL;
    if (path_join(boot, root, "boot", error) && list_directory(AT_FDCWD, boot, &names))
        for (size_t i = 0; i < names.count; i++)
            if (text_starts_with(names.items[i], IMAGE_PREFIX) &&
                (!newest || strverscmp(names.items[i], newest) > 0))
                newest = names.items[i];
    if (!newest)
        return fail(error, "there is no boot/" IMAGE_PREFIX "VERSION in it; --kernel takes a "
                           "linux-image package, the directory it was unpacked in, or a vmlinuz");
    if (!path_join(path, boot, newest, error))
        return false;
    return access(path, R_OK) == 0 ? open_image(path, source, error)
                                   : fail_errno(error, "cannot read the kernel %s", path);
}

bool kernel_source_open(const char *choice, const char *work, struct kernel_source *source,
                        struct error *error)
{
    static const struct tool dpkg_deb = {"dpkg-deb", "dpkg"};
    char package[PATH_MAX], root[PATH_MAX];
    struct stat status;
    if (!choice && !kernel_fetch(work, package, error))
        return false;
    if (choice && (!realpath(choice, package) || stat(package, &status) < 0))
        return fail_errno(error, "cannot read the kernel %s", choice);
    if (choice && S_ISDIR(status.st_mode))
        return open_tree_of(package, source, error) || fail(error, "%s: %s", choice, error->text);
    if (!text_ends_with(package, ".deb"))
        return open_image(package, source, error);
    return (path_join(root, work, "root", error) &&
            tool_run(&dpkg_deb, (const char *[]){"-x", package, root, NULL}, NULL, NULL, error) &&
            open_tree_of(root, source, error)) ||
           fail(error, "%s: %s", path_last(package), error->text);
}

bool kernel_part_too_large(const char *path, size_t limit, struct error *error)
{
    return fail(error,
                "%s is larger than %zu MiB; remove its debugging information with `strip -g`", path,
                limit / MIB);
}

bool read_kernel_part(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    return read_file(path, limit, out, error) ||
           (out->length > limit && kernel_part_too_large(path, limit, error));
}

bool decompress(const uint8_t *bytes, size_t length, struct buffer *out, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    AUTO_CLOSE int input = memfd_create("compressed", MFD_CLOEXEC);
    if (input < 0 || !write_all(input, bytes, length) || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot hold a file in memory");
    if (!launch_own(&launch, "bulkhead-unpacker", &jail_converter, error))
        return false;
    strings_add(&launch.argv, "decompress");
    return child_run(launch_ready(&launch, &input, 1), out, error);
}

static bool starts_at_pvh_entry(const struct buffer *image)
{
    static const uint8_t note[] = {18, 0, 0, 0, 'X', 'e', 'n', 0}; /* XEN_ELFNOTE_PHYS32_ENTRY */
    return image->length > SELFMAG && memcmp(buffer_bytes(image), ELFMAG, SELFMAG) == 0 &&
           memmem(buffer_bytes(image), image->length, note, sizeof note);
}

static struct reader reader_at(const struct buffer *image, size_t offset)
{
    struct reader in = reader_of(buffer_bytes(image), image->length);
    take(&in, offset);
    return in;
}

bool kernel_source_image(const struct kernel_source *source, struct buffer *out,
                         struct error *error)
{
    if (!read_kernel_part(source->image, IMAGE_SIZE_MAX, out, error))
        return false;
    if (starts_at_pvh_entry(out))
        return true;
    struct reader magic = reader_at(out, BOOT_MAGIC), sectors = reader_at(out, SETUP_SECTORS);
    struct reader place = reader_at(out, PAYLOAD_PLACE);
    const uint8_t *signature = take(&magic, 4);
    size_t start = (take_u8(&sectors) + (size_t)1) * SECTOR_SIZE + take_le32(&place);
    size_t length = take_le32(&place);
    struct reader rest = reader_at(out, start);
    const uint8_t *payload = take(&rest, length);
    if (!signature || memcmp(signature, "HdrS", 4) != 0 || !payload || length < 8)
        return fail(error,
                    "%s is not a whole x86-64 Linux kernel (a bzImage, or a vmlinux with PVH)",
                    source->image);
    /* The build appends the size, which only gzip counts as its own. */
    bool is_gzip = payload[0] == 0x1f;
    struct buffer plain = {0};
    if (decompress(payload, length - (is_gzip ? 0 : 4), &plain, error) &&
        starts_at_pvh_entry(&plain)) {
        buffer_free(out);
        *out = plain;
    } else {
        buffer_free(&plain);
    }
    return true;
}
