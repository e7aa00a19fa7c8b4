#include "image/debian/index.h"

#include <stdio.h>

#define FLAVOUR "-cloud-amd64"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.~_"

/* The fingerprints of the keys that sign, not of the primary keys that own them: the keyring comes
 * from the mirror, so nothing rests on what it says about owners. */
static const char *const pinned_keys[] = {
    "B8E5F13176D2A7A75220028078DBA3BC47EF2265", /* the archive's, for Debian 13; until 2035 */
    "89C87ACEA5DD6B8E6A7068808E9F831205B4BA95", /* the security archive's, likewise */
    "4CB50190207B4758A3F73A796ED0E7B82643E131", /* the archive's, for Debian 12; until 2031 */
    "B0CAB9266E8C3929798B3EEEBDE6D2B9216EC7A8", /* the security archive's, likewise */
};

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

/* Returns what follows the colon. */
static const char *find_field(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; *line && *line != '\n'; line = next_line(line))
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1;
    return NULL;
}

static bool copy_line(const char *line, char *out, size_t capacity)
{
    size_t length = strcspn(line, "\n");
    out[0] = '\0';
    if (length >= capacity)
        return false;
    memcpy(out, line, length);
    out[length] = '\0';
    return true;
}

bool index_field(const char *text, const char *name, char *out, size_t capacity)
{
    const char *value = find_field(text, name);
    out[0] = '\0';
    return value && copy_line(value + strspn(value, " "), out, capacity);
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* The path and the digest become parts of URLs and of our own paths. */
static bool complete_file(struct listed_file *file, const char *size)
{
    return text_to_number(size, strlen(size), INT64_MAX, &file->size) &&
           consists_of(file->digest.hex, "0123456789abcdef") &&
           strlen(file->digest.hex) == sizeof file->digest.hex - 1 &&
           consists_of(file->path, NAME_CHARACTERS "/") && file->path[0] != '/' &&
           !strstr(file->path, "..");
}

bool release_find_file(const char *release, const char *path, struct listed_file *out)
{
    const char *list = find_field(release, "SHA256");
    for (const char *line = list ? next_line(list) : ""; *line == ' '; line = next_line(line)) {
        char text[512], size[24];
        if (copy_line(line, text, sizeof text) &&
            sscanf(text, "%64s %23s %255s", out->digest.hex, size, out->path) == 3 &&
            text_equal(out->path, path))
            return complete_file(out, size);
    }
    return false;
}

static bool read_package(const char *paragraph, struct package *out)
{
    struct listed_file *file = &out->file;
    char size[24];
    return (index_field(paragraph, "Depends", out->depends, sizeof out->depends) ||
            !find_field(paragraph, "Depends")) &&
           index_field(paragraph, "Version", out->version, sizeof out->version) &&
           consists_of(out->version, NAME_CHARACTERS ":") &&
           index_field(paragraph, "Filename", file->path, sizeof file->path) &&
           index_field(paragraph, "SHA256", file->digest.hex, sizeof file->digest.hex) &&
           index_field(paragraph, "Size", size, sizeof size) && complete_file(file, size);
}

bool packages_find(const char *packages, const char *name, const char *version, struct package *out)
{
    bool found = false;
    for (const char *line = packages; *line; line = next_line(line)) {
        struct package each;
        if (!text_starts_with(line, "Package:") ||
            !index_field(line, "Package", each.name, sizeof each.name) ||
            !text_equal(each.name, name) || !read_package(line, &each))
            continue;
        if (version ? text_equal(each.version, version)
                    : !found || strverscmp(each.version, out->version) > 0) {
            *out = each;
            found = true;
        }
    }
    return found;
}

static bool has_package(const struct kernel_packages *kernel, const char *name)
{
    for (size_t i = 0; i < kernel->count; i++)
        if (text_equal(kernel->items[i].name, name))
            return true;
    return false;
}

/* The parts of one kernel depend on each other as in "NAME-cloud-amd64 (= VERSION)". */
static bool add_parts(const char *packages, const struct package *whole,
                      struct kernel_packages *kernel)
{
    AUTO_FREE char *depends = copy_string(whole->depends);
    char *rest = depends;
    for (const char *each; (each = strsep(&rest, ","));) {
        char name[128], version[64];
        if (sscanf(each, "%127s (= %63[^)])", name, version) != 2 ||
            !text_ends_with(name, FLAVOUR) || has_package(kernel, name))
            continue;
        if (kernel->count == KERNEL_PACKAGES_MAX ||
            !packages_find(packages, name, version, &kernel->items[kernel->count++]))
            return false;
    }
    return true;
}

bool packages_find_kernel(const char *packages, struct kernel_packages *out)
{
    out->count = 1;
    if (!packages_find(packages, "linux-image" FLAVOUR, NULL, &out->items[0]))
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (!add_parts(packages, &out->items[i], out))
            return false;
    return out->count > 1;
}

static bool is_pinned(const char *fingerprint)
{
    for (size_t i = 0; i < COUNT_OF(pinned_keys); i++)
        if (text_equal(fingerprint, pinned_keys[i]))
            return true;
    return false;
}

/* gpgv's exit status will not do. It fails for a further signature by a key that it lacks, and
 * succeeds for any key in the keyring. */
bool status_shows_debians_signature(const char *status)
{
    size_t texts = 0;
    bool is_good = false, is_debians = false;
    for (const char *line = status; *line; line = next_line(line)) {
        char start[80], word[24] = "", fingerprint[48] = "";
        size_t length = MIN(strcspn(line, "\n"), sizeof start - 1);
        text_format(start, sizeof start, "%.*s", (int)length, line);
        if (sscanf(start, "[GNUPG:] %23s %47s", word, fingerprint) < 1)
            return false;
        if (text_equal(word, "BADSIG") || text_equal(word, "ERROR") || text_equal(word, "NODATA"))
            return false;
        texts += text_equal(word, "PLAINTEXT");
        /* VALIDSIG also follows the words for an expired or revoked key. */
        if (text_equal(word, "NEWSIG") || text_equal(word, "GOODSIG"))
            is_good = text_equal(word, "GOODSIG");
        is_debians |= is_good && text_equal(word, "VALIDSIG") && is_pinned(fingerprint);
    }
    return is_debians && texts == 1;
}
