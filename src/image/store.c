#include "image/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/home.h"
#include "image/reference.h"
#include "image/root.h"
#include "image/settings.h"
#include "image/shelf.h"

static bool no_such_image(const char *name, struct error *error)
{
    return fail_as(
        ERROR_NOT_FOUND, error,
        "there is no image '%s'; `bulkhead image ls` lists them, and `bulkhead image pull "
        "%s` or `bulkhead image import FILE %s` adds it",
        name, name, name);
}

/* What was pulled answers to every spelling of its reference. What was imported or saved answers
 * only to its own name, so it cannot stand in for a registry's image. */
static bool find_record(const struct shelf *shelf, const char *name, char path[PATH_MAX],
                        struct error *error)
{
    if (!record_path(shelf, name, path, error))
        return false;
    if (path_exists(path))
        return true;
    AUTO_JSON json_t *records = json_array();
    const struct reference wanted = reference_in_full(name);
    const json_t *record, *newest = NULL;
    size_t index;
    shelf_load_records(shelf, records, error);
    json_array_foreach (records, index, record)
        if (text_equal(text_at(record, "source"), wanted.text) &&
            strcmp(text_at(record, "imported"), text_at(newest, "imported")) >= 0)
            newest = record;
    return newest ? record_path(shelf, text_at(newest, "name"), path, error)
                  : no_such_image(name, error);
}

static bool is_missing(const char *name)
{
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    char path[PATH_MAX];
    struct error ignored;
    return shelf_open(&shelf, LOCK_SH, &ignored) && record_path(&shelf, name, path, &ignored) &&
           !find_record(&shelf, name, path, &ignored);
}

/* Sandboxes that start together wait for one pull. Should the lock fail, each merely pulls. */
static bool pull_if_missing(const char *name, struct error *error)
{
    char path[PATH_MAX];
    if (!reference_is_explicit(name) || !is_missing(name))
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
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    char path[PATH_MAX];
    *image = (struct image){.fd = -1};
    if (text_equal(name, BUILT_IN_IMAGE))
        return root_open_built_in(image, error);
    if (!pull_if_missing(name, error) || !shelf_open(&shelf, LOCK_SH, error) ||
        !find_record(&shelf, name, path, error))
        return false;
    AUTO_JSON json_t *record = record_load(path, error);
    if (!record)
        return false;
    text_format(image->digest, sizeof image->digest, "%s", text_at(record, "digest"));
    image->fd = record_open_blob(&shelf, record);
    if (image->fd >= 0 && settings_from_record(record, image))
        return true;
    image_close(image);
    return fail(error, "the image '%s' is damaged; pull or import it again", name);
}

bool image_open_stored(const char *name, struct image *image)
{
    struct error ignored;
    return (text_equal(name, BUILT_IN_IMAGE) || !is_missing(name)) &&
           image_open(name, image, &ignored);
}

static int open_file_by_digest(const char *name, const char *digest)
{
    char file[NAME_MAX], path[PATH_MAX];
    struct error ignored;
    if (!text_starts_with(digest, DIGEST_PREFIX) || strchr(digest, '/'))
        return -1;
    const char *hex = digest + strlen(DIGEST_PREFIX);
    bool is_built_in = text_equal(name, BUILT_IN_IMAGE);
    text_format(file, sizeof file, is_built_in ? "busybox/%s" : "images/%s" BLOB_SUFFIX, hex);
    if (!home_path(is_built_in ? HOME_CACHE : HOME_STATE, file, path, &ignored))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool image_open_by_digest(const char *name, const char *digest, struct image *image)
{
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    AUTO_JSON json_t *records = json_array();
    struct error ignored;
    *image = (struct image){.fd = open_file_by_digest(name, digest)};
    if (image->fd < 0)
        return false;
    text_format(image->digest, sizeof image->digest, "%s", digest);
    if (shelf_open(&shelf, LOCK_SH, &ignored))
        shelf_load_records(&shelf, records, &ignored);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (text_equal(text_at(record, "name"), name) &&
            text_equal(text_at(record, "digest"), digest) && !settings_from_record(record, image)) {
            image_close(image);
            return false;
        }
    }
    return true;
}

void image_close(struct image *image)
{
    close_fd(&image->fd);
    strings_free(&image->env);
    strings_free(&image->entrypoint);
    strings_free(&image->cmd);
}

json_t *image_list(struct error *error)
{
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    if (!shelf_open(&shelf, LOCK_SH, error))
        return NULL;
    json_t *records = json_array();
    if (!shelf_load_records(&shelf, records, error))
        say("%s", error->text);
    return records;
}

bool image_remove(const char *name, struct error *error)
{
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    char path[PATH_MAX];
    if (text_equal(name, BUILT_IN_IMAGE))
        return fail(error, "'%s' is built in and cannot be removed", name);
    if (!shelf_open(&shelf, LOCK_EX, error) || !find_record(&shelf, name, path, error))
        return false;
    return unlink(path) == 0 || fail_errno(error, "cannot remove %s", path);
}

void image_sweep(bool (*list_digests_in_use)(struct strings *digests))
{
    AUTO_SHELF struct shelf shelf = {.lock = -1};
    struct error ignored;
    if (shelf_open(&shelf, LOCK_EX, &ignored))
        shelf_sweep(&shelf, list_digests_in_use);
}
