/* Which kernel a sandbox gets. The cache has an entry for each, and a link to the default one. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "image/debian/archive.h"
#include "image/kernel/entry.h"

#define DEFAULT_LINK "default"
#define DEBIAN_PREFIX "debian-"
#define EARLIER_PREFIX "fetched-" /* and its format: what earlier releases fetched through apt */

struct cache {
    char path[PATH_MAX];
    int lock;
};

static void cache_close(struct cache *cache)
{
    close_fd(&cache->lock);
}
#define AUTO_CACHE __attribute__((cleanup(cache_close)))

static bool cache_open(struct cache *cache, struct error *error)
{
    cache->lock = -1;
    return home_directory(HOME_CACHE, "kernels", cache->path, error);
}

/* So that runs started together fetch once. A slow download may take any time. */
static void cache_lock(struct cache *cache)
{
    if (cache->lock >= 0)
        return;
    cache->lock = open(cache->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(cache->lock, LOCK_EX | LOCK_NB) == 0)
        return;
    notify("waiting for another command, which prepares a guest kernel");
    flock(cache->lock, LOCK_EX);
}

/* Resolved once, so that an update cannot give a guest parts of two kernels. */
static bool find_default(const struct cache *cache, char entry[PATH_MAX])
{
    char link[PATH_MAX];
    struct error ignored;
    return path_join(link, cache->path, DEFAULT_LINK, &ignored) && realpath(link, entry) &&
           entry_is_whole(entry);
}

static bool set_default(const struct cache *cache, const char *entry, struct error *error)
{
    unlinkat(cache->lock, DEFAULT_LINK ".new", 0);
    return (symlinkat(path_last(entry), cache->lock, DEFAULT_LINK ".new") == 0 &&
            renameat(cache->lock, DEFAULT_LINK ".new", cache->lock, DEFAULT_LINK) == 0) ||
           fail_errno(error, "cannot write in %s", cache->path);
}

static bool ensure_choice(struct cache *cache, const char *choice, char entry[PATH_MAX],
                          struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    struct kernel_source source;
    struct digest key;
    if (!kernel_source_key(choice, &key, error))
        return false;
    key.hex[32] = '\0';
    if (!path_join(entry, cache->path, key.hex, error))
        return false;
    if (!entry_is_whole(entry))
        cache_lock(cache);
    return entry_is_whole(entry) || (staging_open(&work, cache->path, error) &&
                                     kernel_source_open(choice, work.path, &source, error) &&
                                     entry_build(&source, work.path, entry, error));
}

/* The one before stays, for a sandbox that is starting with it. */
static void remove_superseded(const struct cache *cache, const char *entry, const char *before)
{
    AUTO_STRINGS struct strings names = {0};
    if (!list_directory(cache->lock, ".", &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if ((text_starts_with(name, DEBIAN_PREFIX) || text_starts_with(name, EARLIER_PREFIX)) &&
            !text_equal(name, path_last(entry)) && !text_equal(name, path_last(before)))
            remove_tree(cache->lock, name);
    }
}

static bool build_offer(const struct kernel_offer *offer, const char *work, const char *entry,
                        struct error *error)
{
    AUTO_STRINGS struct strings packages = {0};
    struct kernel_source source;
    return debian_fetch_kernel(offer, &packages, error) &&
           kernel_source_unpack(&packages, work, &source, error) &&
           entry_build(&source, work, entry, error);
}

static bool update(const struct cache *cache, const struct kernel_origin *origin, bool *has_changed,
                   struct error *error)
{
    AUTO_STAGING struct staging work = {0};
    struct kernel_offer offer;
    char before[PATH_MAX], series[PATH_MAX], entry[PATH_MAX];
    if (!staging_open(&work, cache->path, error) ||
        !debian_find_kernel(origin, work.path, &offer, error))
        return false;
    if (!find_default(cache, before))
        before[0] = '\0';
    text_format(series, sizeof series, DEBIAN_PREFIX "%s_",
                origin->suite ? origin->suite : DEFAULT_SUITE);
    if (!text_format(entry, sizeof entry, "%s/%s%s", cache->path, series,
                     offer.packages.items[0].version))
        return fail(error, "the path %s is too long", cache->path);
    /* A mirror that lags, or one that replays an old index, does not take us back. */
    *has_changed = !text_starts_with(path_last(before), series) ||
                   strverscmp(path_last(entry), path_last(before)) > 0;
    if (!*has_changed)
        return true;
    if ((!entry_is_whole(entry) && !build_offer(&offer, work.path, entry, error)) ||
        !set_default(cache, entry, error))
        return false;
    remove_superseded(cache, entry, before);
    return true;
}

/* A machine with no network goes on with what it used before an upgrade. */
static bool find_stand_in(struct cache *cache, char entry[PATH_MAX])
{
    static const char *const earlier[] = {EARLIER_PREFIX "2", EARLIER_PREFIX "1"};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(earlier); i++)
        if (path_join(entry, cache->path, earlier[i], &ignored) && entry_is_whole(entry))
            return true;
    return ensure_choice(cache, "/", entry, &ignored);
}

static bool ensure_default(struct cache *cache, char entry[PATH_MAX], struct error *error)
{
    bool has_changed;
    if (!find_default(cache, entry))
        cache_lock(cache);
    if (find_default(cache, entry))
        return true;
    notify("fetching the guest kernel from Debian's archive (about 45 MB); this happens once");
    if (update(cache, &(struct kernel_origin){0}, &has_changed, error))
        return find_default(cache, entry) || fail_errno(error, "cannot read %s", cache->path);
    if (!find_stand_in(cache, entry))
        return fail(error,
                    "cannot fetch a guest kernel: %s; name a mirror in " MIRROR_VARIABLE
                    ", see `bulkhead kernel download --help` if there is no network, or use "
                    "--kernel",
                    error->text);
    say("warning: cannot fetch Debian's guest kernel (%s), so one from this machine is used until "
        "`bulkhead kernel update` succeeds",
        error->text);
    return set_default(cache, entry, error);
}

bool kernel_prepare(const char *choice, struct kernel *kernel, struct error *error)
{
    AUTO_CACHE struct cache cache;
    char entry[PATH_MAX];
    return cache_open(&cache, error) &&
           (choice ? ensure_choice(&cache, choice, entry, error)
                   : ensure_default(&cache, entry, error)) &&
           entry_open(entry, kernel, error);
}

bool kernel_at_hand(struct kernel *kernel)
{
    AUTO_CACHE struct cache cache;
    char entry[PATH_MAX];
    struct error ignored;
    return cache_open(&cache, &ignored) && find_default(&cache, entry) &&
           entry_describe(entry, kernel, &ignored);
}

bool kernel_update(const struct kernel_origin *origin, bool *has_changed, struct error *error)
{
    AUTO_CACHE struct cache cache;
    if (!cache_open(&cache, error))
        return false;
    cache_lock(&cache);
    return update(&cache, origin, has_changed, error);
}
