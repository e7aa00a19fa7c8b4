/* Packages have no modules.dep until they are installed, so the order comes from the modules. */
#include <fts.h>
#include <sys/stat.h>

#include "image/cpio.h"
#include "image/kernel/source.h"
#include "image/unpack.h"

enum {
    MODULE_SIZE_MAX = 64 * MIB
};

/* Without erofs, the workspace is copied in file by file.
 * ext4 asks for crc32c by name at run time, which is no dependency that a module states. */
static const char *const wanted[] = {"virtio_mmio", "virtio_console", "virtio_blk", "virtio_net",
                                     "squashfs",    "overlay",        "ext4"};
static const char *const optional[] = {"crc32c_generic", "erofs", "virtio_pci", "virtio_balloon"};

struct collection {
    struct strings paths; /* of every module file */
    struct strings added;
    struct buffer built_in;
    struct buffer *out;
    struct error *error;
};

/* File names may have - where the module's name has _. */
static bool is_file_of(const char *path, const char *name)
{
    const char *file = path_last(path);
    for (; *name; name++, file++)
        if (*file != *name && !(strchr("-_", *name) && *file && strchr("-_", *file)))
            return false;
    return text_starts_with(file, ".ko");
}

static const char *find_file(const struct strings *paths, const char *name)
{
    for (size_t i = 0; i < paths->count; i++)
        if (is_file_of(paths->items[i], name))
            return paths->items[i];
    return NULL;
}

static void list_modules(const char *directory, struct strings *paths)
{
    FTS *walk = fts_open((char *[]){(char *)directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && strstr(entry->fts_name, ".ko"))
            strings_add(paths, entry->fts_path);
    if (walk)
        fts_close(walk);
}

static bool read_module(const char *path, struct buffer *out, struct error *error)
{
    AUTO_BUFFER struct buffer compressed = {0};
    if (text_ends_with(path, ".ko"))
        return read_kernel_part(path, MODULE_SIZE_MAX, out, error);
    return read_kernel_part(path, MODULE_SIZE_MAX, &compressed, error) &&
           (unpack_bytes(buffer_bytes(&compressed), compressed.length, out, error) ||
            fail(error, "cannot decompress %s: %s", path, error->text)) &&
           (out->length <= MODULE_SIZE_MAX || kernel_part_too_large(path, MODULE_SIZE_MAX, error));
}

static bool add_module(struct collection *collection, const char *name, bool required)
{
    static const char label[] = "depends=";
    const char *path = find_file(&collection->paths, name);
    if (find_file(&collection->added, name))
        return true;
    char entry[NAME_MAX + 16];
    text_format(entry, sizeof entry, "/%s.ko", name);
    if (!path)
        return !required || strstr(buffer_text(&collection->built_in), entry) ||
               fail(collection->error, "the kernel has no %s, which a sandbox needs", name);
    strings_add(&collection->added, path);
    AUTO_BUFFER struct buffer module = {0};
    if (!read_module(path, &module, collection->error))
        return false;
    const char *stated = memmem(buffer_text(&module), module.length, label, strlen(label));
    AUTO_FREE char *dependencies = copy_string(stated ? stated + strlen(label) : "");
    char *rest = dependencies;
    for (const char *dependency; (dependency = strsep(&rest, ","));)
        if (*dependency && !add_module(collection, dependency, true))
            return false;
    text_format(entry, sizeof entry, "modules/%010zu-%s", collection->out->length, name);
    cpio_add(collection->out, entry, S_IFREG | 0644, buffer_bytes(&module), module.length);
    return true;
}

static bool collect(struct collection *collection, const char *directory)
{
    char path[PATH_MAX];
    list_modules(directory, &collection->paths);
    if (!path_join(path, directory, "modules.builtin", collection->error) ||
        !read_file(path, MIB, &collection->built_in, collection->error))
        return false;
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (!add_module(collection, optional[i], false))
            return false;
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (!add_module(collection, wanted[i], true))
            return false;
    return true;
}

bool kernel_boot_modules(const struct kernel_source *source, struct buffer *out, bool *has_erofs,
                         struct error *error)
{
    struct collection collection = {.out = out, .error = error};
    cpio_add(out, "modules", S_IFDIR | 0755, NULL, 0);
    bool collected = !source->modules[0] || collect(&collection, source->modules);
    *has_erofs = find_file(&collection.added, "erofs") ||
                 strstr(buffer_text(&collection.built_in), "/erofs.ko");
    strings_free(&collection.paths);
    strings_free(&collection.added);
    buffer_free(&collection.built_in);
    return collected;
}
