#include "image/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/home.h"
#include "base/units.h"
#include "image/root.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"
#define DIGEST_PREFIX "sha256:"

enum {
    IMAGE_NAME_MAX = 255,
    RECORD_FORMAT = 1
};

struct store {
    char path[PATH_MAX];
    int lock;
};

static void store_close(struct store *store)
{
    close_fd(&store->lock);
}

/* The lock keeps a sweep away from a file whose record is about to be written or was just read. */
static bool store_open(struct store *store, int lock_kind, struct error *error)
{
    if (!home_directory(HOME_STATE, "images", store->path, error))
        return false;
    store->lock = open_directory(AT_FDCWD, store->path);
    flock(store->lock, lock_kind);
    return true;
}
#define AUTO_STORE __attribute__((cleanup(store_close)))

static bool record_path(const struct store *store, const char *name, char out[PATH_MAX],
                        struct error *error)
{
    size_t length = strlen(name);
    if (length == 0 || length > IMAGE_NAME_MAX || strspn(name, NAME_CHARACTERS) != length)
        return fail(error, "'%s' cannot name an image; use up to %d letters, digits and ._-:/@",
                    name, IMAGE_NAME_MAX);
    return text_format(out, PATH_MAX, "%s/%s.json", store->path, digest_of(name, length).hex) ||
           fail(error, "the path %s is too long", store->path);
}

static const char *field(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

/* load_record() has seen that the prefix is there. */
static const char *hex_digest(const json_t *record)
{
    return strchr(field(record, "digest"), ':') + 1;
}

static void blob_name(const json_t *record, char out[NAME_MAX])
{
    text_format(out, NAME_MAX, "%s.squashfs", hex_digest(record));
}

static json_t *load_record(const char *path, struct error *error)
{
    json_t *record = json_load_file(path, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(record, "schema"));
    const char *digest = field(record, "digest");
    if (format == RECORD_FORMAT && text_starts_with(digest, DIGEST_PREFIX) && !strchr(digest, '/'))
        return record;
    json_decref(record);
    if (format > RECORD_FORMAT)
        error_set(error, "%s is from a newer Bulkhead; upgrade this one", path);
    else
        error_set(error, "%s is damaged; import its image again, or delete the file", path);
    return NULL;
}

/* Returns false if any was unreadable; the others are still in `records`. */
static bool load_records(const struct store *store, json_t *records, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    bool whole = list_directory(store->lock, ".", &names) ||
                 fail_errno(error, "cannot list %s", store->path);
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_MAX];
        if (!text_ends_with(names.items[i], ".json"))
            continue;
        json_t *record =
            path_join(path, store->path, names.items[i], error) ? load_record(path, error) : NULL;
        size_t place = 0;
        while (place < json_array_size(records) &&
               strcmp(field(json_array_get(records, place), "name"), field(record, "name")) < 0)
            place++;
        whole &= json_array_insert_new(records, place, record) == 0;
    }
    return whole;
}

/* A record that we cannot read may need any of the files, so then all stay. */
static void sweep(const struct store *store)
{
    AUTO_JSON json_t *records = json_array();
    AUTO_STRINGS struct strings files = {0}, used = {0};
    struct error ignored;
    if (!load_records(store, records, &ignored) || !list_directory(store->lock, ".", &files))
        return;
    for (size_t i = 0; i < json_array_size(records); i++) {
        char name[NAME_MAX];
        blob_name(json_array_get(records, i), name);
        strings_add(&used, name);
    }
    strings_sort(&used);
    for (size_t i = 0; i < files.count; i++)
        if (text_ends_with(files.items[i], ".squashfs") &&
            !strings_sorted_contain(&used, files.items[i]))
            unlinkat(store->lock, files.items[i], 0);
}

static json_int_t changed_at(const struct stat *status)
{
    return (json_int_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
}

/* Hashing a gigabyte before every run is too slow, so that is for a file that was touched. */
static bool is_intact(int fd, const json_t *record)
{
    struct stat status;
    struct digest digest;
    if (fstat(fd, &status) < 0 ||
        status.st_size != json_integer_value(json_object_get(record, "size")))
        return false;
    return changed_at(&status) == json_integer_value(json_object_get(record, "mtime_ns")) ||
           (digest_of_file(fd, &digest) && text_equal(digest.hex, hex_digest(record)));
}

static bool no_such_image(const char *name, struct error *error)
{
    return fail(error,
                "there is no image '%s'; `bulkhead image ls` lists them, and `bulkhead "
                "image import FILE %s` adds it",
                name, name);
}

bool image_open(const char *name, struct image *image, struct error *error)
{
    AUTO_STORE struct store store = {.lock = -1};
    char path[PATH_MAX], blob[NAME_MAX];
    *image = (struct image){.fd = -1};
    if (text_equal(name, BUILT_IN_IMAGE))
        return root_open_built_in(&image->fd, error);
    if (!store_open(&store, LOCK_SH, error) || !record_path(&store, name, path, error))
        return false;
    if (!path_exists(path))
        return no_such_image(name, error);
    AUTO_JSON json_t *record = load_record(path, error);
    if (!record)
        return false;
    blob_name(record, blob);
    text_format(image->digest, sizeof image->digest, "%s", field(record, "digest"));
    image->fd = openat(store.lock, blob, O_RDONLY | O_CLOEXEC);
    if (is_intact(image->fd, record))
        return true;
    close_fd(&image->fd);
    return fail(error, "the image '%s' is damaged; import it again", name);
}

static json_t *describe(const char *file, const char *name, struct error *error)
{
    AUTO_CLOSE int fd = open(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct digest digest;
    struct stat status;
    if (fd < 0 || fsync(fd) < 0 || fstat(fd, &status) < 0 || !digest_of_file(fd, &digest)) {
        error_set_errno(error, "cannot store the image");
        return NULL;
    }
    return json_pack("{si ss ss+ sI ss sI}", "schema", RECORD_FORMAT, "name", name, "digest",
                     DIGEST_PREFIX, digest.hex, "size", (json_int_t)status.st_size, "imported",
                     format_now().text, "mtime_ns", changed_at(&status));
}

json_t *image_import(const char *path, const char *name, struct error *error)
{
    AUTO_STORE struct store store = {.lock = -1};
    AUTO_STAGING struct staging work = {0};
    char place[PATH_MAX], built[PATH_MAX], blob[NAME_MAX];
    if (text_equal(name, BUILT_IN_IMAGE)) {
        error_set(error, "'%s' names the built-in image; choose another name", name);
        return NULL;
    }
    if (!store_open(&store, LOCK_UN, error) || !record_path(&store, name, place, error) ||
        !staging_open(&work, store.path, error) || !root_from_tar(path, work.path, built, error))
        return NULL;
    AUTO_JSON json_t *record = describe(built, name, error);
    if (!record)
        return NULL;
    blob_name(record, blob);
    flock(store.lock, LOCK_EX);
    bool stored = (renameat(AT_FDCWD, built, store.lock, blob) == 0 ||
                   fail_errno(error, "cannot write in %s", store.path)) &&
                  json_replace_file(place, record, error);
    sweep(&store);
    return stored ? json_incref(record) : NULL;
}

json_t *image_list(struct error *error)
{
    AUTO_STORE struct store store = {.lock = -1};
    if (!store_open(&store, LOCK_SH, error))
        return NULL;
    json_t *records = json_array();
    if (!load_records(&store, records, error))
        say("%s", error->text);
    return records;
}

bool image_remove(const char *name, struct error *error)
{
    AUTO_STORE struct store store = {.lock = -1};
    char path[PATH_MAX];
    if (text_equal(name, BUILT_IN_IMAGE))
        return fail(error, "'%s' is built in and cannot be removed", name);
    if (!store_open(&store, LOCK_EX, error) || !record_path(&store, name, path, error))
        return false;
    if (unlink(path) < 0)
        return errno == ENOENT ? no_such_image(name, error)
                               : fail_errno(error, "cannot remove %s", path);
    sweep(&store);
    return true;
}
