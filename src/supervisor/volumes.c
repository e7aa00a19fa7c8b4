#include "supervisor/volumes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sparse_file.h"
#include "vmm/scratch.h"
#include "vmm/top_layer.h"

/* A reader's layer takes the replay of a journal. A guest's root could fill it with anything. */
#define READER_LAYER_MAX (256 * MIB)

_Static_assert((int)VOLUMES_MAX <= (int)PASSED_FDS_MAX, "each volume may need a file of ours");

static bool set_path(struct attached_volume *volume, const char *path, struct error *error)
{
    static const char *const taken[] = {"/proc", "/sys", "/dev"};
    char clean[PATH_MAX];
    if (path[0] != '/' || !path_clean(path, clean) ||
        !text_format(volume->path, sizeof volume->path, "/%s", clean))
        return fail(error, "a volume's path must be absolute, without .., and at most %d bytes",
                    VOLUME_PATH_MAX);
    bool is_taken = text_equal(clean, ".") || text_equal(clean, "workspace");
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        is_taken |= path_within(volume->path, taken[i]);
    return !is_taken || fail(error, "a volume cannot be at %s; choose another directory", path);
}

bool attached_volumes_add(struct attached_volumes *volumes, const char *text, struct error *error)
{
    AUTO_FREE char *copy = copy_string(text);
    char *mode = copy;
    const char *name = strsep(&mode, ":"), *path = strsep(&mode, ":");
    struct attached_volume volume = {
        .is_read_only = mode && text_equal(mode, "ro"), .disk = -1, .layer = -1};
    if (strchr(name, '/') || name[0] == '.' || name[0] == '~')
        return fail(error,
                    "'%s' is a path, and no directory of the host is shared; name a volume, as in "
                    "cache:/root/.cache, or bring files with --copy",
                    name);
    if (!path || (mode && !volume.is_read_only && !text_equal(mode, "rw")))
        return fail(error, "'%s' is not VOLUME:PATH[:ro], as in cache:/root/.cache", text);
    if (!volume_name_check(name, error) || !set_path(&volume, path, error))
        return false;
    text_format(volume.name, sizeof volume.name, "%s", name);
    for (size_t i = 0; i < volumes->count; i++) {
        const struct attached_volume *other = &volumes->items[i];
        if (text_equal(other->name, name) || path_within(other->path, volume.path) ||
            path_within(volume.path, other->path))
            return fail(error, "%s:%s is given too; each needs a volume and a directory of its own",
                        other->name, other->path);
    }
    if (volumes->count == VOLUMES_MAX)
        return fail(error, "a sandbox can have at most %d volumes", VOLUMES_MAX);
    volumes->items[volumes->count++] = volume;
    return true;
}

json_t *attached_volumes_json(const struct attached_volumes *volumes)
{
    json_t *list = json_array();
    for (size_t i = 0; i < volumes->count; i++) {
        const struct attached_volume *volume = &volumes->items[i];
        json_array_append_new(list, json_pack("{ss so sb}", "name", volume->name, "path",
                                              json_text(volume->path), "read_only",
                                              volume->is_read_only));
    }
    return list;
}

bool attached_volumes_are_written(const struct attached_volumes *volumes)
{
    for (size_t i = 0; i < volumes->count; i++)
        if (!volumes->items[i].is_read_only)
            return true;
    return false;
}

static bool claim(struct attached_volume *volume, const char *sandbox, bool was_kept,
                  struct error *error)
{
    struct stat status;
    volume->disk = volume_claim(volume->name, volume->is_read_only, sandbox, error);
    /* For a reader, a missing one is a mistake in its name. */
    if (volume->disk < 0 && error->code == ERROR_NOT_FOUND && (was_kept || !volume->is_read_only)) {
        if (was_kept)
            say("its volume '%s' was removed, so it gets an empty one", volume->name);
        if (!volume_create(volume->name, VOLUME_SIZE_DEFAULT, scratch_format_volume, error) &&
            error->code != ERROR_EXISTS)
            return false;
        volume->disk = volume_claim(volume->name, volume->is_read_only, sandbox, error);
    }
    if (volume->disk < 0)
        return false;
    if (fstat(volume->disk, &status) < 0)
        return fail_errno(error, "cannot read the volume '%s'", volume->name);
    volume->size = (uint64_t)status.st_size;
    return true;
}

bool attached_volumes_claim(struct attached_volumes *volumes, const char *sandbox, bool was_kept,
                            struct job *job, struct error *error)
{
    for (size_t i = 0; i < volumes->count; i++) {
        struct attached_volume *volume = &volumes->items[i];
        if (!claim(volume, sandbox, was_kept, error))
            return false;
        strings_add_format(&job->volumes, "%s%s", volume->is_read_only ? "ro" : "rw", volume->path);
    }
    return true;
}

void attached_volumes_release(struct attached_volumes *volumes)
{
    for (size_t i = 0; i < volumes->count; i++) {
        close_fd(&volumes->items[i].disk);
        close_fd(&volumes->items[i].layer);
    }
}

bool attached_volumes_have_changed(struct attached_volumes *volumes)
{
    bool changed = false;
    for (size_t i = 0; i < volumes->count; i++) {
        struct attached_volume *volume = &volumes->items[i];
        struct stat status;
        if (fstat(volume->disk, &status) < 0)
            continue;
        changed |= status.st_mtim.tv_sec != volume->written.tv_sec ||
                   status.st_mtim.tv_nsec != volume->written.tv_nsec;
        volume->written = status.st_mtim;
    }
    return changed;
}

static int make_blank(uint64_t size, struct error *error)
{
    AUTO_CLOSE int blank = memfd_create("blank", MFD_CLOEXEC);
    if (blank >= 0 && ftruncate(blank, (off_t)size) == 0)
        return take_fd(&blank);
    error_set_errno(error, "cannot make a blank disk");
    return -1;
}

static int make_bounded_layer(uint64_t size, struct error *error)
{
    AUTO_CLOSE int layer = top_layer_create(size, error);
    if (layer < 0)
        return -1;
    if (ftruncate(layer, READER_LAYER_MAX) == 0 &&
        fcntl(layer, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
        return take_fd(&layer);
    error_set_errno(error, "cannot make a layer for a volume");
    return -1;
}

static bool lay_over(struct attached_volume *volume, const char *serial, int saved,
                     struct error *error)
{
    close_fd(&volume->layer);
    if ((volume->layer = make_bounded_layer(volume->size, error)) < 0)
        return false;
    AUTO_CLOSE int earlier = saved >= 0 ? openat(saved, serial, O_RDONLY | O_CLOEXEC) : -1;
    return saved < 0 || sparse_copy(earlier, volume->layer) ||
           fail_errno(error, "cannot read what was saved of the volume '%s'", volume->name);
}

bool attached_volumes_plug(struct attached_volumes *volumes, bool as_blanks, int saved,
                           struct vmm_devices *devices, struct passed_fds *own, struct error *error)
{
    for (size_t i = 0; i < volumes->count; i++) {
        struct attached_volume *volume = &volumes->items[i];
        struct disk disk = {.serial = volume_serial(i), .mode = DISK_DURABLE, .fd = volume->disk};
        if (as_blanks) {
            if ((disk.fd = make_blank(volume->size, error)) < 0)
                return false;
            own->fds[own->count++] = disk.fd;
        } else if (volume->is_read_only) {
            if (!lay_over(volume, disk.serial, saved, error))
                return false;
            disk.mode = DISK_UNDER_LAYER;
            disk.top_layer = volume->layer;
        }
        vmm_add_disk(devices, disk);
        devices->largest_file =
            MAX(devices->largest_file, volume->is_read_only ? READER_LAYER_MAX : volume->size);
    }
    return true;
}
