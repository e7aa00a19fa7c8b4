#include "image/debian/archive.h"

#include <time.h>

#include "image/debian/signature.h"
#include "image/unpack.h"

#define DEFAULT_MIRROR "https://deb.debian.org/debian"
#define PACKAGES_PATH "main/binary-amd64/Packages.xz"
#define KEYRING_PACKAGE "debian-archive-keyring"
#define RELEASE_SIZE_MAX (4 * MIB)

/* One suite on one mirror. */
struct suite {
    const struct mirror *mirror;
    char name[64], in_release[PATH_MAX];
    struct digest packages_digest;
    struct buffer packages;
};

static void suite_free(struct suite *suite)
{
    buffer_free(&suite->packages);
}
#define AUTO_SUITE __attribute__((cleanup(suite_free)))

static bool fetch_release(struct suite *suite, struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "dists/%s/InRelease", suite->name);
    return mirror_fetch(suite->mirror, path, RELEASE_SIZE_MAX, suite->in_release, error);
}

/* By its digest where that is offered, since a mirror may be in the middle of an update. */
static bool fetch_packages(struct suite *suite, const char *release, struct error *error)
{
    char by_hash[8], copied[PATH_MAX];
    struct listed_file file;
    AUTO_BUFFER struct buffer packed = {0};
    if (!release_find_file(release, PACKAGES_PATH, &file))
        return fail(error, "%s/dists/%s/InRelease lists no " PACKAGES_PATH, suite->mirror->place,
                    suite->name);
    if (text_equal(file.digest.hex, suite->packages_digest.hex))
        return true;
    bool has_digests = index_field(release, "Acquire-By-Hash", by_hash, sizeof by_hash);
    text_format(file.path, sizeof file.path, "dists/%s/main/binary-amd64/by-hash/SHA256/%s",
                suite->name, file.digest.hex);
    if (!has_digests || !mirror_fetch_listed(suite->mirror, &file, copied, error)) {
        if (has_digests && error->code != ERROR_NOT_FOUND)
            return false;
        text_format(file.path, sizeof file.path, "dists/%s/" PACKAGES_PATH, suite->name);
        if (!mirror_fetch_listed(suite->mirror, &file, copied, error))
            return false;
    }
    buffer_free(&suite->packages);
    suite->packages_digest = file.digest;
    return read_file(copied, file.size, &packed, error) &&
           (unpack_bytes(buffer_bytes(&packed), packed.length, &suite->packages, error) ||
            fail_within(error, "%s/%s", suite->mirror->place, file.path));
}

/* The keys are themselves a package, so they are found through an index that nobody has checked
 * yet. That does no harm, since only keys with pinned fingerprints count. */
static bool fetch_keyring(struct suite *suite, const char *work, char keyring[PATH_MAX],
                          struct error *error)
{
    AUTO_BUFFER struct buffer unchecked = {0};
    struct package package;
    char file[PATH_MAX], root[PATH_MAX];
    if (!fetch_release(suite, error) ||
        !read_file(suite->in_release, RELEASE_SIZE_MAX, &unchecked, error))
        return false;
    const char *after_heading = strstr(buffer_text(&unchecked), "\n\n");
    if (!fetch_packages(suite, after_heading ? after_heading + 2 : "", error))
        return false;
    if (!packages_find(buffer_text(&suite->packages), KEYRING_PACKAGE, NULL, &package))
        return fail(error, "%s has no " KEYRING_PACKAGE, suite->mirror->place);
    return mirror_fetch_listed(suite->mirror, &package.file, file, error) &&
           path_join(root, work, "keys", error) && unpack_package(file, root, error) &&
           path_join(keyring, root, "usr/share/keyrings/" KEYRING_PACKAGE ".pgp", error);
}

/* Only a warning: a copy for a machine with no network is soon out of date, and the guest's kernel
 * is no part of the boundary. */
static void warn_if_expired(const struct suite *suite, const char *release)
{
    char date[64];
    struct tm until = {0};
    if (index_field(release, "Valid-Until", date, sizeof date) &&
        strptime(date, "%a, %d %b %Y %T", &until) && timegm(&until) < time(NULL))
        say("warning: the index of %s at %s expired on %s, so there may be a newer kernel",
            suite->name, suite->mirror->place, date);
}

static bool has_name(const char *release, const char *field, const char *name)
{
    char value[64];
    return index_field(release, field, value, sizeof value) && text_equal(value, name);
}

static bool find_in_suite(struct suite *suite, const char *keyring, struct kernel_offer *offer,
                          struct error *error)
{
    AUTO_BUFFER struct buffer signed_text = {0};
    struct kernel_packages found;
    if (!signature_check(suite->in_release, keyring, &signed_text, error))
        return fail_within(error, "%s/dists/%s/InRelease", suite->mirror->place, suite->name);
    const char *release = buffer_text(&signed_text);
    if (!has_name(release, "Codename", suite->name) && !has_name(release, "Suite", suite->name))
        return fail_as(ERROR_DAMAGED, error, "%s gave the index of another suite for %s",
                       suite->mirror->place, suite->name);
    warn_if_expired(suite, release);
    if (!fetch_packages(suite, release, error))
        return false;
    if (packages_find_kernel(buffer_text(&suite->packages), &found) &&
        (!offer->packages.count ||
         strverscmp(found.items[0].version, offer->packages.items[0].version) > 0))
        *offer = (struct kernel_offer){*suite->mirror, found};
    return true;
}

static const char *first_set(const char *given, const char *variable)
{
    const char *value = given ? given : getenv(variable);
    return value && *value ? value : NULL;
}

static bool name_mirrors(const struct kernel_origin *origin, const char *work, struct mirror *main,
                         struct mirror *security, struct error *error)
{
    const char *place = first_set(origin->mirror, MIRROR_VARIABLE);
    const char *other = first_set(origin->security_mirror, SECURITY_MIRROR_VARIABLE);
    if (origin->saved)
        text_format(main->place, PATH_MAX, "%s/debian", origin->saved);
    else
        text_format(main->place, PATH_MAX, "%s", place ? place : DEFAULT_MIRROR);
    while (text_ends_with(main->place, "/"))
        main->place[strlen(main->place) - 1] = '\0';
    if (other && !origin->saved)
        text_format(security->place, PATH_MAX, "%s", other);
    else
        text_format(security->place, PATH_MAX, "%s-security", main->place);
    return path_join(main->copy, work, "debian", error) &&
           path_join(security->copy, work, "debian-security", error);
}

bool debian_find_kernel(const struct kernel_origin *origin, const char *work,
                        struct kernel_offer *offer, struct error *error)
{
    struct mirror main_mirror, security_mirror;
    char keyring[PATH_MAX];
    AUTO_SUITE struct suite suite = {.mirror = &main_mirror, .name = DEFAULT_SUITE};
    AUTO_SUITE struct suite fixes = {.mirror = &security_mirror};
    const char *name = origin->suite ? origin->suite : DEFAULT_SUITE;
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz-")] ||
        !text_format(fixes.name, sizeof fixes.name, "%s-security", name))
        return fail_as(ERROR_INVALID, error, "'%s' is not the name of a suite, such as sid", name);
    offer->packages.count = 0;
    if (!name_mirrors(origin, work, &main_mirror, &security_mirror, error) ||
        !fetch_keyring(&suite, work, keyring, error))
        return false;
    text_format(suite.name, sizeof suite.name, "%s", name);
    bool is_default = text_equal(name, DEFAULT_SUITE);
    if ((!is_default && !fetch_release(&suite, error)) ||
        !find_in_suite(&suite, keyring, offer, error))
        return false;
    if (fetch_release(&fixes, error)) {
        if (!find_in_suite(&fixes, keyring, offer, error))
            return false;
    } else if (error->code != ERROR_NOT_FOUND) {
        return false;
    } else if (is_default) {
        say("warning: %s, so the kernel may lack fixes; name Debian's security archive "
            "in " SECURITY_MIRROR_VARIABLE,
            error->text);
    }
    return offer->packages.count > 0 ||
           fail(error, "%s has no cloud kernel for %s", main_mirror.place, name);
}

bool debian_fetch_kernel(const struct kernel_offer *offer, struct strings *files,
                         struct error *error)
{
    for (size_t i = 1; i < offer->packages.count; i++) {
        char file[PATH_MAX];
        if (!mirror_fetch_listed(&offer->mirror, &offer->packages.items[i].file, file, error))
            return false;
        strings_add(files, file);
    }
    return true;
}
