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
#include "image/pull.h"
#include "image/root.h"
#include "image/settings.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"
#define DIGEST_PREFIX "sha256:"

enum {
    IMAGE_NAME_MAX = 255,
    RECORD_FORMAT = 1,
    BLOB_TIME = 1000 * 1000 * 1000 /* any fixed moment will do */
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
                "there is no image '%s'; `bulkhead image ls` lists them, and `bulkhead image pull "
                "%s` or `bulkhead image import FILE %s` adds it",
                name, name, name);
}

static bool is_missing(const char *name)
{
    AUTO_STORE struct store store = {.lock = -1};
    char path[PATH_MAX];
    struct error ignored;
    return store_open(&store, LOCK_SH, &ignored) && record_path(&store, name, path, &ignored) &&
           !path_exists(path);
}

/* Sandboxes that start together wait for one pull. Should the lock fail, each merely pulls. */
static bool pull_if_missing(const char *name, struct error *error)
{
    char path[PATH_MAX];
    if (!reference_names_registry(name) || !is_missing(name))
        return true;
    if (!home_directory(HOME_CACHE, "pulls", path, error) ||
        !path_join(path, path, digest_of(name, strlen(name)).hex, error))
        return false;
    AUTO_CLOSE int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    flock(lock, LOCK_EX);
    if (!is_missing(name))
        return true;
    notify("pulling %s", name);
    AUTO_JSON json_t *record = image_pull(name, error);
    return record != NULL;
}

bool image_open(const char *name, struct image *image, struct error *error)
{
    AUTO_STORE struct store store = {.lock = -1};
    char path[PATH_MAX], blob[NAME_MAX];
    *image = (struct image){.fd = -1};
    if (text_equal(name, BUILT_IN_IMAGE))
        return root_open_built_in(&image->fd, error);
    if (!pull_if_missing(name, error) || !store_open(&store, LOCK_SH, error) ||
        !record_path(&store, name, path, error))
        return false;
    if (!path_exists(path))
        return no_such_image(name, error);
    AUTO_JSON json_t *record = load_record(path, error);
    if (!record)
        return false;
    blob_name(record, blob);
    text_format(image->digest, sizeof image->digest, "%s", field(record, "digest"));
    image->fd = openat(store.lock, blob, O_RDONLY | O_CLOEXEC);
    if (is_intact(image->fd, record) && settings_from_record(record, image))
        return true;
    image_close(image);
    return fail(error, "the image '%s' is damaged; pull or import it again", name);
}

void image_close(struct image *image)
{
    close_fd(&image->fd);
    strings_free(&image->env);
}

/* An image on its way into the store. Until finish_arrival(), all of it is in `work`. */
struct arrival {
    const char *name;
    struct store store;
    struct staging work;
    struct built_root root;
    char record_path[PATH_MAX];
};

static void arrival_close(struct arrival *arrival)
{
    store_close(&arrival->store);
    staging_discard(&arrival->work);
    buffer_free(&arrival->root.settings);
}
#define AUTO_ARRIVAL __attribute__((cleanup(arrival_close)))

static bool begin_arrival(struct arrival *arrival, const char *name, struct error *error)
{
    arrival->name = name;
    arrival->store.lock = -1;
    if (text_equal(name, BUILT_IN_IMAGE))
        return fail(error, "'%s' names the built-in image; use another name, such as %s:latest",
                    name, name);
    return store_open(&arrival->store, LOCK_UN, error) &&
           record_path(&arrival->store, name, arrival->record_path, error) &&
           staging_open(&arrival->work, arrival->store.path, error);
}

/* The fixed time keeps other names' records true when the same bytes arrive again. */
static json_t *describe(const char *file, const char *name, struct error *error)
{
    static const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = BLOB_TIME}};
    AUTO_CLOSE int fd = open(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct digest digest;
    struct stat status;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* the disk can work while we hash */
    if (fd < 0 || !digest_of_file(fd, &digest) || futimens(fd, times) < 0 || fsync(fd) < 0 ||
        fstat(fd, &status) < 0) {
        error_set_errno(error, "cannot store the image");
        return NULL;
    }
    return json_pack("{si ss ss+ sI ss sI}", "schema", RECORD_FORMAT, "name", name, "digest",
                     DIGEST_PREFIX, digest.hex, "size", (json_int_t)status.st_size, "imported",
                     format_now().text, "mtime_ns", changed_at(&status));
}

static bool draft_record(const char *work, const json_t *record, char path[PATH_MAX],
                         struct error *error)
{
    if (!path_join(path, work, "record", error) || !json_replace_file(path, record, error))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fsync(fd) == 0 || fail_errno(error, "cannot write %s", path);
}

/* The file goes in before the record that needs it, each by one rename. */
static json_t *finish_arrival(struct arrival *arrival, struct error *error)
{
    const struct store *store = &arrival->store;
    char draft[PATH_MAX], blob[NAME_MAX];
    AUTO_JSON json_t *record = describe(arrival->root.path, arrival->name, error);
    if (!record || !settings_to_record(&arrival->root.settings, record, error) ||
        !draft_record(arrival->work.path, record, draft, error))
        return NULL;
    blob_name(record, blob);
    flock(store->lock, LOCK_EX);
    bool stored = (renameat(AT_FDCWD, arrival->root.path, store->lock, blob) == 0 &&
                   rename(draft, arrival->record_path) == 0) ||
                  fail_errno(error, "cannot write in %s", store->path);
    sweep(store);
    return stored ? json_incref(record) : NULL;
}

static json_t *take_archive(struct arrival *arrival, int input, struct error *error)
{
    return root_from_archive(input, arrival->name, arrival->work.path, &arrival->root, error)
               ? finish_arrival(arrival, error)
               : NULL;
}

static int open_archive(const char *path, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd =
        text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        error_set_errno(error, "cannot read %s", path);
    else if (S_ISDIR(status.st_mode))
        error_set(error, "%s is a directory; try `tar -C %s -c . | bulkhead image import - NAME`",
                  path, path);
    else if (isatty(fd))
        error_set(error, "%s is a terminal; pipe an archive in, or name its file", path);
    else
        return take_fd(&fd);
    return -1;
}

json_t *image_import(const char *path, const char *name, struct error *error)
{
    AUTO_ARRIVAL struct arrival arrival = {0};
    AUTO_CLOSE int input = begin_arrival(&arrival, name, error) ? open_archive(path, error) : -1;
    if (input < 0)
        return NULL;
    json_t *record = take_archive(&arrival, input, error);
    if (!record)
        error_set(error, "cannot import %s: %s", path, error->text);
    return record;
}

json_t *image_pull(const char *reference, struct error *error)
{
    AUTO_ARRIVAL struct arrival arrival = {0};
    if (!begin_arrival(&arrival, reference, error))
        return NULL;
    AUTO_CLOSE int input = pull_archive(reference, arrival.work.path, error);
    json_t *record = input < 0 ? NULL : take_archive(&arrival, input, error);
    if (!record)
        error_set(error, "cannot pull %s: %s", reference, error->text);
    return record;
}

json_t *image_import_root(int fd, const char *name, const struct image *like, struct error *error)
{
    AUTO_ARRIVAL struct arrival arrival = {0};
    if (!begin_arrival(&arrival, name, error))
        return NULL;
    if (!root_from_archive(fd, NULL, arrival.work.path, &arrival.root, error)) {
        error_set(error, "cannot make the image '%s': %s", name, error->text);
        return NULL;
    }
    buffer_free(&arrival.root.settings);
    if (like)
        settings_of_image(like, &arrival.root.settings);
    return finish_arrival(&arrival, error);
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
