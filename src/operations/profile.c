/* Finding profiles. None is ever looked for in the current directory. */
#include "operations/profile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/options.h"
#include "base/text_file.h"
#include "operations/run_options.h"

#define EXTENSION ".profile"

/* Built in, so that what they allow never depends on where Bulkhead was started. */
static const struct {
    const char *name, *text;
} shipped[] = {
#include "profiles.inc"
};

/* A relative one would lead into the workspace. */
static bool own_directory(char out[PATH_MAX])
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && *config == '/')
        return text_format(out, PATH_MAX, "%s/bulkhead/profiles", config);
    return home && *home == '/' && text_format(out, PATH_MAX, "%s/.config/bulkhead/profiles", home);
}

static void set_name_from(struct profile *profile, const char *path)
{
    const char *file = path_last(path);
    size_t length = strlen(file) - (text_ends_with(file, EXTENSION) ? strlen(EXTENSION) : 0);
    text_format(profile->name, sizeof profile->name, "%.*s", (int)length, file);
}

static bool load_file(struct profile *profile, const char *path, struct error *error)
{
    set_name_from(profile, path);
    if (!text_file_read(path, PROFILE_SIZE_MAX, &profile->text, error))
        return false;
    if (!realpath(path, profile->path)) /* a pipe */
        text_format(profile->path, sizeof profile->path, "%s", path);
    return text_decode_legacy(&profile->text, error) || fail_within(error, "%s", path);
}

/* One that cannot be read must not give way to a shipped one, which may allow more. */
static bool find_own(const char *name, char path[PATH_MAX])
{
    static const char *const endings[] = {"", EXTENSION};
    char directory[PATH_MAX];
    for (size_t i = 0; *name && i < COUNT_OF(endings) && own_directory(directory); i++)
        if (text_format(path, PATH_MAX, "%s/%s%s", directory, name, endings[i]) &&
            may_exist(AT_FDCWD, path))
            return true;
    return false;
}

static bool no_such_profile(const char *name, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    struct nearest nearest = {.word = name};
    profile_list_names(&names);
    for (size_t i = 0; i < names.count; i++)
        nearest_consider(&nearest, names.items[i]);
    if (path_exists(name))
        return fail_as(ERROR_NOT_FOUND, error, "there is no profile '%s'; for the file, write ./%s",
                       name, name);
    if (nearest.best && !text_equal(nearest.best, name))
        return fail_as(ERROR_NOT_FOUND, error, "there is no profile '%s'; did you mean '%s'?", name,
                       nearest.best);
    return fail_as(ERROR_NOT_FOUND, error,
                   "there is no profile '%s'; `bulkhead profile ls` lists them", name);
}

static bool load_shipped(struct profile *profile, const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(shipped); i++) {
        if (text_equal(shipped[i].name, name)) {
            set_name_from(profile, name);
            buffer_append(&profile->text, shipped[i].text, strlen(shipped[i].text));
            return true;
        }
    }
    return no_such_profile(name, error);
}

bool profile_load(struct profile *profile, const char *which, struct error *error)
{
    char path[PATH_MAX];
    if (strchr(which, '/'))
        return load_file(profile, which, error);
    return find_own(which, path) ? load_file(profile, path, error)
                                 : load_shipped(profile, which, error);
}

void profile_free(struct profile *profile)
{
    buffer_free(&profile->text);
}

static void add_name(struct strings *names, const char *name)
{
    if (!strings_sorted_contain(names, name))
        strings_add(names, name);
    strings_sort(names);
}

void profile_list_names(struct strings *names)
{
    AUTO_STRINGS struct strings files = {0};
    char path[PATH_MAX];
    AUTO_CLOSE int directory =
        own_directory(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    for (size_t i = 0; i < COUNT_OF(shipped); i++)
        add_name(names, shipped[i].name);
    if (!list_directory(directory, ".", &files))
        return;
    for (size_t i = 0; i < files.count; i++) {
        struct profile named;
        struct stat status;
        const char *file = files.items[i];
        bool is_editors = *file == '.' || text_ends_with(file, "~");
        set_name_from(&named, file);
        if (!is_editors && fstatat(directory, file, &status, 0) == 0 && S_ISREG(status.st_mode))
            add_name(names, named.name);
    }
}

/* A file that a profile reads lies beside it, and not in whichever workspace it is used in. */
static const char *keep_value(const struct profile *profile, unsigned uses, const char *value,
                              struct strings *kept)
{
    const char *home = getenv("HOME");
    char beside[PATH_MAX];
    memcpy(beside, profile->path, PATH_MAX);
    path_to_parent(beside);
    if ((uses & (HOST_INPUT | HOST_PLACE)) && home && *home == '/' && text_starts_with(value, "~/"))
        strings_add_format(kept, "%s%s", home, value + 1);
    else if ((uses & HOST_INPUT) && *value != '/' && *value != '~')
        strings_add_format(kept, "%s/%s", beside, value);
    else
        strings_add(kept, value);
    return kept->items[kept->count - 1];
}

/* By naming itself, a user's profile builds on the shipped one that it hides. */
static bool load_included(struct profile *other, const struct profile *profile, const char *which,
                          unsigned depth, struct error *error)
{
    AUTO_STRINGS struct strings kept = {0};
    char own[PATH_MAX], resolved[PATH_MAX];
    if (depth == PROFILE_DEPTH_MAX)
        return fail(error, "profiles name each other more than %d deep", PROFILE_DEPTH_MAX);
    if (strchr(which, '/'))
        return load_file(other, keep_value(profile, HOST_INPUT, which, &kept), error);
    if (find_own(which, own) && realpath(own, resolved) && text_equal(resolved, profile->path))
        return load_shipped(other, which, error);
    return profile_load(other, which, error);
}

static bool apply(const struct profile *profile, struct specification *specification,
                  unsigned depth, struct error *error)
{
    AUTO_JSON json_t *lines = profile_parse(profile, error);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const char *value = text_at(line, "value");
        const struct run_option *option = run_option_find(text_at(line, "option"), FOR_RUN);
        AUTO_PROFILE struct profile other = {0};
        struct strings *kept = &specification->stored_values;
        bool is_taken = option ? option_apply(&option->spec, specification,
                                              keep_value(profile, option->uses, value, kept), error)
                               : load_included(&other, profile, value, depth, error);
        if (!is_taken)
            return fail_within(error, "%s:%ld", profile_source(profile), number_at(line, "line"));
        if (!option && !apply(&other, specification, depth + 1, error))
            return false;
    }
    return lines != NULL;
}

bool profile_apply(const struct profile *profile, struct specification *specification,
                   struct error *error)
{
    if (!specification->profile_name[0])
        memcpy(specification->profile_name, profile->name, sizeof profile->name);
    return apply(profile, specification, 0, error);
}
