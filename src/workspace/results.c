#include "workspace/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jail/launch.h"
#include "wire/selection.h"
#include "wire/tree.h"
#include "workspace/outlook.h"

enum {
    LEFT_OUT_TOLD_MAX = 10
};

struct delivery {
    struct results *results;
    size_t left_out;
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

/* A work tree may be kept inside its bare repository, and is then no part of it. */
static bool lies_in_bare_repository(const char *resolved)
{
    char above[PATH_MAX], pointer[PATH_MAX];
    text_format(above, sizeof above, "%s", resolved);
    for (; !text_equal(above, "/"); path_to_parent(above)) {
        if (is_git_directory(above))
            return true;
        if (text_format(pointer, sizeof pointer, "%s/.git", above) && path_exists(pointer))
            return false;
    }
    return false;
}

static bool lies_in_git(const char *directory)
{
    char existing[PATH_MAX], resolved[PATH_MAX];
    text_format(existing, sizeof existing, "%s", directory);
    while (*existing && !path_exists(existing))
        path_to_parent(existing);
    if (has_git_component(directory))
        return true;
    return realpath(*existing ? existing : ".", resolved) &&
           (has_git_component(resolved) || lies_in_bare_repository(resolved));
}

bool results_open(struct results *results, const char *directory, struct error *error)
{
    if (lies_in_git(directory))
        return fail(error,
                    "%s lies in a .git directory or a bare repository; choose another --out-dir",
                    directory);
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

/* The unpacker may have been taken over, so nothing about what it wrote is assumed. */
static bool keep_wanted(const struct strings *wanted, int directory, const char *path, size_t depth,
                        struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    if (depth > TREE_DEPTH_MAX || !list_directory(directory, ".", &names))
        return fail(error, "cannot list %s", path);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *child = allocate(PATH_MAX, 1);
        struct stat status;
        if (!path_join(child, path, name, error))
            return false;
        if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno(error, "cannot read %s", child);
        bool keep = is_selected(wanted, child, S_ISDIR(status.st_mode));
        if (!keep && !remove_tree(directory, name))
            return fail_errno(error, "cannot leave out %s", child);
        AUTO_CLOSE int inner =
            keep && S_ISDIR(status.st_mode) ? open_directory(directory, name) : -1;
        if (keep && S_ISDIR(status.st_mode) && !keep_wanted(wanted, inner, child, depth + 1, error))
            return false;
    }
    return true;
}

static bool is_same_link(const struct outlook_entry *entry)
{
    char ours[PATH_MAX] = "", theirs[PATH_MAX] = "";
    return entry->host >= 0 && readlinkat(entry->host, entry->name, ours, sizeof ours - 1) > 0 &&
           readlinkat(entry->incoming, entry->name, theirs, sizeof theirs - 1) > 0 &&
           text_equal(ours, theirs);
}

static bool is_asked_for(const struct results *results, const char *path)
{
    return results->rename_to[0] ? path_within(path, results->rename_to)
                                 : is_selected(&results->wanted, path, false);
}

static enum origin origin_of(void *context, const struct outlook_entry *entry)
{
    const struct results *results = context;
    if (text_equal(entry->path, path_last(results->staging.path)))
        return ORIGIN_STAGING;
    if (entry->incoming < 0 ||
        fstatat(entry->incoming, entry->name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
        return ORIGIN_PRIVATE;
    if (is_same_link(entry))
        return ORIGIN_SHARED;
    return is_asked_for(results, entry->path) ? ORIGIN_BROUGHT : ORIGIN_ON_THE_WAY;
}

static bool may_dangle(void *context, const struct destination *end)
{
    (void)context;
    return !end->place->holds_private;
}

static const char *objection_to(const struct place *place)
{
    if (place->origin < ORIGIN_BROUGHT)
        return NULL;
    if (place->is_git)
        return "a git directory or a part of one, where git would run what the sandbox names";
    return place->leaves ? "a link that may lead outside the results" : NULL;
}

static bool leave_out(struct delivery *delivery, const struct place *place, int directory)
{
    char path[PATH_MAX];
    const struct results *results = delivery->results;
    place_path(place, path);
    if (results->must_exist && !place->parent->parent && !is_asked_for(results, ""))
        return fail(delivery->error, "%s is %s; copy %s instead", results->wanted.items[0],
                    objection_to(place),
                    place->is_git ? "a bundle or a patch" : "what it leads to");
    if (delivery->left_out++ < LEFT_OUT_TOLD_MAX)
        notify("left out %s: it is %s", path, objection_to(place));
    return remove_tree(directory, place->name) ||
           fail_errno(delivery->error, "cannot leave out %s", path);
}

static bool leave_out_beneath(struct delivery *delivery, const struct place *parent, int directory)
{
    for (size_t i = 0; i < parent->count; i++) {
        const struct place *place = &parent->children[i];
        if (objection_to(place)) {
            if (!leave_out(delivery, place, directory))
                return false;
        } else if (place->origin >= ORIGIN_BROUGHT && place->kind == KIND_DIRECTORY) {
            AUTO_CLOSE int inner = open_directory(directory, place->name);
            if (!leave_out_beneath(delivery, place, inner))
                return false;
        }
    }
    return true;
}

static bool leave_out_hazards(struct results *results, int directory, struct error *error)
{
    struct delivery delivery = {.results = results, .error = error};
    AUTO_OUTLOOK struct outlook outlook = {
        .origin_of = origin_of, .may_dangle = may_dangle, .context = results};
    if (!outlook_read(&outlook, directory, results->staging.lock, error))
        return false;
    if (outlook.top.is_git)
        return fail(error, "%s is a git directory; choose another", results->directory);
    if (!is_asked_for(results, ""))
        place_mark_private(&outlook.top);
    outlook_judge_links(&outlook);
    if (!leave_out_beneath(&delivery, &outlook.top, results->staging.lock))
        return false;
    if (delivery.left_out > LEFT_OUT_TOLD_MAX)
        notify("left out %zu more such links or git directories",
               delivery.left_out - LEFT_OUT_TOLD_MAX);
    return true;
}

/* Links were judged by the tree as it will be. So that this holds wherever a failure stops the
 * move, all that is replaced has gone before the first link arrives. */
enum pass {
    CHECK,
    REPLACE,
    ADD
};

static bool move_entry(int from, int to, const char *name, enum pass pass)
{
    struct stat status;
    if (pass == CHECK)
        return true;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (pass == REPLACE && !S_ISREG(status.st_mode))
        return unlinkat(to, name, 0) == 0 || errno == ENOENT;
    return renameat(from, name, to, name) == 0;
}

/* Directories merge. Anything else in the way is replaced, never followed. */
static bool merge(int from, int to, enum pass pass, struct error *error)
{
    AUTO_STRINGS struct strings names = {0};
    if (!list_directory(from, ".", &names))
        return fail_errno(error, "cannot list a directory");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_CLOSE int source = open_directory(from, name), target = open_directory(to, name);
        if (source >= 0 && target >= 0) {
            if (!merge(source, target, pass, error))
                return false;
            continue;
        }
        if (target >= 0)
            return fail(error,
                        "the file %s would replace a directory; remove that, or choose "
                        "another --out-dir",
                        name);
        if (!move_entry(from, to, name, pass))
            return fail_errno(error, "cannot write %s", name);
    }
    return true;
}

bool results_deliver(struct results *results, struct error *error)
{
    int staged = results->staging.lock;
    AUTO_STRINGS struct strings absent = {0};
    if (!keep_wanted(&results->wanted, staged, "", 0, error))
        return false;
    for (size_t i = 0; i < results->wanted.count; i++) {
        const char *path = results->wanted.items[i];
        AUTO_CLOSE int parent = open_parent(staged, path);
        if (fstatat(parent, path_last(path), &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (results->must_exist)
            return fail(error, "the sandbox has no %s there", path);
        strings_add(&absent, path);
    }
    if (results->rename_to[0] &&
        renameat(staged, results->wanted.items[0], staged, results->rename_to) < 0)
        return fail_errno(error, "cannot write %s", results->rename_to);
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, results->directory);
    if (directory < 0)
        return fail_errno(error, "cannot open %s", results->directory);
    if (!leave_out_hazards(results, directory, error))
        return false;
    for (size_t i = 0; i < absent.count && !results->is_on_the_way; i++)
        say("--out %s: the command left nothing there", absent.items[i]);
    return merge(staged, directory, CHECK, error) && merge(staged, directory, REPLACE, error) &&
           merge(staged, directory, ADD, error);
}

void results_free(struct results *results)
{
    staging_discard(&results->staging);
    if (results->made_directory)
        rmdir(results->directory); /* if nothing came back */
    strings_free(&results->wanted);
}
