#include "workspace/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jail/launch.h"
#include "wire/selection.h"
#include "wire/tree.h"

enum {
    DROPPED_LINKS_TOLD_MAX = 10
};

struct inspection {
    const struct strings *wanted;
    size_t dropped_links;
    struct error *error;
};

bool results_want(struct results *results, const char *path, struct error *error)
{
    char clean[PATH_MAX];
    const char *relative = path_within(path, "/workspace") ? path + strlen("/workspace") : path;
    if (!*path || (relative == path && *path == '/') || !path_clean(relative, clean))
        return fail(error, "'%s' is not beneath /workspace; give a path such as build/report.xml",
                    path);
    if (has_git_component(clean))
        return fail(error,
                    "'%s': nothing in .git comes back, since git would run what it names; "
                    "make a bundle or a patch in the sandbox",
                    path);
    strings_add(&results->wanted, clean);
    return true;
}

static bool lies_in_git(const char *directory)
{
    char existing[PATH_MAX], resolved[PATH_MAX];
    text_format(existing, sizeof existing, "%s", directory);
    while (*existing && !path_exists(existing))
        path_to_parent(existing);
    return has_git_component(directory) ||
           (realpath(*existing ? existing : ".", resolved) && has_git_component(resolved));
}

bool results_open(struct results *results, const char *directory, struct error *error)
{
    if (lies_in_git(directory))
        return fail(error, "%s lies in a .git directory; choose another --out-dir", directory);
    results->made_directory = !path_exists(directory);
    if (!make_directories(directory, 0777, error))
        return false;
    if (!realpath(directory, results->directory))
        return fail_errno(error, "cannot resolve %s", directory);
    return staging_open(&results->staging, results->directory, error);
}

bool results_start_unpacking(struct results *results, uint64_t size_max, int in, int errors,
                             struct child *child, struct error *error)
{
    AUTO_LAUNCH struct launch launch = {0};
    if (!launch_own(&launch, "bulkhead-unpacker", &jail_unpacker, error))
        return false;
    strings_add(&launch.argv, "tree");
    strings_add_format(&launch.argv, "%ju", (uintmax_t)size_max);
    launch.spawn.directory = results->staging.path;
    return child_spawn(launch_ready(&launch, (int[]){in, -1, errors}, 3), child, error);
}

/* ".." after a name could step back out of another link, so it may only come first. Then, if every
 * link stays inside, so does every chain of them. */
bool link_stays_inside(int parent, const char *name, size_t depth)
{
    char target[PATH_MAX], rest[PATH_MAX];
    ssize_t length = readlinkat(parent, name, target, sizeof target - 1);
    if (length <= 0 || target[0] == '/')
        return false;
    target[length] = '\0';
    const char *at = target;
    for (; path_within(at, "..") && depth > 0; depth--)
        at += 2 + strspn(at + 2, "/");
    return path_clean(at, rest) && !has_git_component(rest);
}

/* The unpacker may have been taken over, so nothing about what it wrote is assumed. */
static bool inspect(struct inspection *inspection, int directory, const char *path, size_t depth)
{
    AUTO_STRINGS struct strings names = {0};
    if (depth > TREE_DEPTH_MAX || !list_directory(directory, ".", &names))
        return fail(inspection->error, "cannot list %s", path);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *child = allocate(PATH_MAX, 1);
        struct stat status;
        if (!path_join(child, path, name, inspection->error))
            return false;
        if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno(inspection->error, "cannot read %s", child);
        bool keep = is_selected(inspection->wanted, child, S_ISDIR(status.st_mode));
        if (keep && S_ISLNK(status.st_mode) && !link_stays_inside(directory, name, depth)) {
            keep = false;
            if (inspection->dropped_links++ < DROPPED_LINKS_TOLD_MAX)
                notify("left out %s: it is a link that may lead outside the results", child);
        }
        if (!keep && !remove_tree(directory, name))
            return fail_errno(inspection->error, "cannot leave out %s", child);
        AUTO_CLOSE int inner =
            keep && S_ISDIR(status.st_mode) ? open_directory(directory, name) : -1;
        if (keep && S_ISDIR(status.st_mode) && !inspect(inspection, inner, child, depth + 1))
            return false;
    }
    return true;
}

/* Directories merge. Anything else in the way is replaced, never followed. */
static bool merge(int from, int to, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    if (!list_directory(from, ".", &names))
        return fail_errno(error, "cannot list a directory");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_CLOSE int source = open_directory(from, name), target = open_directory(to, name);
        if (source >= 0 && target >= 0) {
            if (!merge(source, target, error))
                return false;
            continue;
        }
        if (target >= 0)
            return fail(error,
                        "the file %s would replace a directory; remove that, or choose "
                        "another --out-dir",
                        name);
        if (source >= 0)
            unlinkat(to, name, 0);
        if (renameat(from, name, to, name) < 0)
            return fail_errno(error, "cannot write %s", name);
    }
    return true;
}

bool results_deliver(struct results *results, struct error *error)
{
    struct inspection inspection = {.wanted = &results->wanted, .error = error};
    int staged = results->staging.lock;
    if (!inspect(&inspection, staged, "", 0))
        return false;
    if (inspection.dropped_links > DROPPED_LINKS_TOLD_MAX)
        notify("left out %zu more such links", inspection.dropped_links - DROPPED_LINKS_TOLD_MAX);
    for (size_t i = 0; i < results->wanted.count; i++) {
        const char *path = results->wanted.items[i];
        if (fstatat(staged, path, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (results->must_exist)
            return fail(error, "the sandbox has no %s there", path);
        say("--out %s: the command left nothing there", path);
    }
    if (results->rename_to[0] &&
        renameat(staged, results->wanted.items[0], staged, results->rename_to) < 0)
        return fail_errno(error, "cannot write %s", results->rename_to);
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, results->directory);
    return merge(staged, directory, error);
}

void results_free(struct results *results)
{
    staging_discard(&results->staging);
    if (results->made_directory)
        rmdir(results->directory); /* if nothing came back */
    strings_free(&results->wanted);
}
