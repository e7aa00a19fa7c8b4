/* The ways into the store. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/units.h"
#include "image/pull.h"
#include "image/reference.h"
#include "image/root.h"
#include "image/settings.h"
#include "image/shelf.h"
#include "image/store.h"

enum {
    BLOB_TIME = 1000 * 1000 * 1000 /* any fixed moment will do */
};

/* An image on its way into the store. Until finish_arrival(), all of it is in `work`. */
struct arrival {
    const char *name;
    struct shelf shelf;
    struct staging work;
    struct built_root root;
    char record_path[PATH_MAX];
    json_t *origin; /* more fields for its record, or NULL */
};

static void arrival_close(struct arrival *arrival)
{
    shelf_close(&arrival->shelf);
    staging_discard(&arrival->work);
    buffer_free(&arrival->root.settings);
    json_decref(arrival->origin);
}
#define AUTO_ARRIVAL __attribute__((cleanup(arrival_close)))

static bool begin_arrival(struct arrival *arrival, const char *name, struct error *error)
{
    arrival->name = name;
    arrival->shelf.lock = -1;
    if (text_equal(name, BUILT_IN_IMAGE))
        return fail(error, "'%s' names the built-in image; use another name, such as %s:latest",
                    name, name);
    return shelf_open(&arrival->shelf, LOCK_UN, error) &&
           record_path(&arrival->shelf, name, arrival->record_path, error) &&
           staging_open(&arrival->work, arrival->shelf.path, error);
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
    const struct shelf *shelf = &arrival->shelf;
    char draft[PATH_MAX], blob[NAME_MAX];
    AUTO_JSON json_t *record = describe(arrival->root.path, arrival->name, error);
    json_object_update(record, arrival->origin);
    if (!record || !settings_to_record(&arrival->root.settings, record, error) ||
        !draft_record(arrival->work.path, record, draft, error))
        return NULL;
    record_blob_name(record, blob);
    flock(shelf->lock, LOCK_EX);
    bool stored = (renameat(AT_FDCWD, arrival->root.path, shelf->lock, blob) == 0 &&
                   rename(draft, arrival->record_path) == 0) ||
                  fail_errno(error, "cannot write in %s", shelf->path);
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

static json_t *already_pulled(const struct arrival *arrival)
{
    struct error ignored;
    AUTO_JSON json_t *record = record_load(arrival->record_path, &ignored);
    const char *manifest = text_at(arrival->origin, "source_digest");
    bool lacks_command = !value_at(record, "cmd"); /* an earlier Bulkhead did not keep that */
    if (!*manifest || !text_equal(text_at(record, "source_digest"), manifest) || lacks_command)
        return NULL;
    AUTO_CLOSE int blob = record_open_blob(&arrival->shelf, record);
    json_object_set_new(record, "unchanged", json_true());
    return blob < 0 ? NULL : json_incref(record);
}

json_t *image_pull(const char *reference, struct error *error)
{
    AUTO_ARRIVAL struct arrival arrival = {0};
    if (!begin_arrival(&arrival, reference, error))
        return NULL;
    struct digest manifest;
    arrival.origin = json_pack("{ss}", "source", reference_in_full(reference).text);
    if (pull_manifest_digest(reference, &manifest))
        json_object_set_new(arrival.origin, "source_digest",
                            json_sprintf(DIGEST_PREFIX "%s", manifest.hex));
    json_t *record = already_pulled(&arrival);
    if (record)
        return record;
    AUTO_CLOSE int input = pull_archive(reference, arrival.work.path, error);
    record = input < 0 ? NULL : take_archive(&arrival, input, error);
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
    if (like) {
        settings_of_image(like, &arrival.root.settings);
        arrival.origin = json_pack("{ss}", "made_from", like->digest);
    }
    return finish_arrival(&arrival, error);
}
