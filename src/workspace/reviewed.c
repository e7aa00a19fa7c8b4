#include "workspace/reviewed.h"

static bool load(const char *directory, char path[PATH_MAX], struct manifest *reviewed,
                 struct error *error)
{
    return path_join(path, directory, "reviewed", error) &&
           (!path_exists(path) || manifest_load(reviewed, path, error));
}

bool reviewed_note(const char *directory, const struct changes *shown, struct error *error)
{
    AUTO_MANIFEST struct manifest earlier = {0}, all = {0};
    char path[PATH_MAX];
    if (!load(directory, path, &earlier, error))
        return false;
    for (size_t i = 0; i < earlier.count; i++)
        if (!manifest_find(&shown->after, earlier.entries[i].path))
            manifest_add(&all, earlier.entries[i].path, earlier.entries[i].state);
    for (size_t i = 0; i < shown->after.count; i++)
        manifest_add(&all, shown->after.entries[i].path, shown->after.entries[i].state);
    return manifest_save(&all, path, error);
}

bool reviewed_compare(const char *directory, const struct changes *changes, struct unreviewed *out,
                      struct error *error)
{
    AUTO_MANIFEST struct manifest reviewed = {0};
    char path[PATH_MAX];
    if (!load(directory, path, &reviewed, error))
        return false;
    *out = (struct unreviewed){.had_diff = path_exists(path)};
    for (size_t i = 0; i < changes->after.count; i++) {
        const struct manifest_entry *now = &changes->after.entries[i],
                                    *shown = manifest_find(&reviewed, now->path);
        if (change_is_to_a_file(changes, i) && !(shown && states_equal(&shown->state, &now->state)))
            out->first = out->count++ ? out->first : now->path;
    }
    return true;
}
