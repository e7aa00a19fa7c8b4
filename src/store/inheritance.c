#include "store/inheritance.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sparse_file.h"
#include "store/saved.h"

#define JOURNAL_DIRECTORY "applied"

/* One that is missing is passed over. Sets errno. */
static bool pass_on(int from, int to, const char *name, bool may_link)
{
    struct stat status;
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || fstat(source, &status) < 0)
        return errno == ENOENT;
    if (!S_ISDIR(status.st_mode))
        return sparse_store(source, to, name, may_link) &&
               fchmodat(to, name, status.st_mode & 0777, 0) == 0;
    AUTO_CLOSE int target = mkdirat(to, name, 0700) == 0 ? open_directory(to, name) : -1;
    if (target < 0 || !list_directory(source, ".", &names))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!pass_on(source, target, names.items[i], may_link))
            return false;
    return true;
}

/* Neither the layer nor a manifest is ever changed in place. */
bool inherit_workspace(int from, int to, bool with_base, struct error *error)
{
    bool is_done = pass_on(from, to, LAYER_FILE, true) &&
                   (!with_base || (pass_on(from, to, MANIFEST_FILE, true) &&
                                   pass_on(from, to, JOURNAL_DIRECTORY, true)));
    return is_done || fail_errno(error, "cannot take over the workspace");
}

bool inherit_narrowing(int from, int to, struct error *error)
{
    return pass_on(from, to, NARROWING_FILE, true) ||
           fail_errno(error, "cannot take over its client's rules");
}

bool inherit_saved(int from, int to, struct error *error)
{
    return pass_on(from, to, SAVED_DIRECTORY, true) ||
           fail_errno(error, "cannot take over the guest's memory");
}

json_t *inherited_fields(const json_t *record)
{
    static const char *const names[] = {"workspace", "workspace_layer", "include_ignored",
                                        "disk",      "doubted_before",  "base_in_doubt"};
    json_t *fields = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set(fields, names[i], value_at(record, names[i]));
    return fields;
}

static void add_room(int directory, uint64_t *own, uint64_t *shared)
{
    AUTO_STRINGS struct strings names = {0};
    if (!list_directory(directory, ".", &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        AUTO_CLOSE int inner = open_directory(directory, names.items[i]);
        if (inner >= 0)
            add_room(inner, own, shared);
        else if (fstatat(directory, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0)
            *(status.st_nlink > 1 ? shared : own) += (uint64_t)status.st_blocks * 512;
    }
}

json_t *room_taken(int directory)
{
    uint64_t own = 0, shared = 0;
    add_room(directory, &own, &shared);
    return json_pack("{sI sI}", "own_bytes", (json_int_t)own, "shared_bytes", (json_int_t)shared);
}
