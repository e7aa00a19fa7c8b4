#include <fcntl.h>
#include <sys/stat.h>

#include "jail/launch.h"
#include "workspace/git.h"
#include "workspace/repository.h"

const struct tool tool_git = {"git", "git"};

static bool use_empty_repository(const char *directory, struct repository *repository,
                                 struct error *error)
{
    static const char head[] = "ref: refs/heads/main\n";
    char path[PATH_MAX];
    *repository = (struct repository){0};
    text_format(repository->top, PATH_MAX, "%s", directory);
    return home_directory(HOME_CACHE, "empty.git/objects", path, error) &&
           home_directory(HOME_CACHE, "empty.git/refs", path, error) &&
           home_directory(HOME_CACHE, "empty.git", repository->own, error) &&
           path_join(path, repository->own, "HEAD", error) &&
           (path_exists(path) || replace_file(path, head, strlen(head), error));
}

/* The user's own configuration is trusted, and is read away from any workspace. */
static bool find_global_ignores(char out[PATH_MAX])
{
    static const char *const query[] = {"config", "--global",          "--includes",
                                        "--path", "core.excludesFile", NULL};
    const char *xdg = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    AUTO_BUFFER struct buffer answer = {0};
    char path[PATH_MAX];
    struct error ignored;
    if (tool_run(&tool_git, query, "/", &answer, &ignored))
        text_format(path, sizeof path, "%.*s", (int)strcspn(buffer_text(&answer), "\n"),
                    buffer_text(&answer));
    else if (xdg && *xdg)
        text_format(path, sizeof path, "%s/git/ignore", xdg);
    else
        text_format(path, sizeof path, "%s/.config/git/ignore", home ? home : "");
    return realpath(path, out) != NULL;
}

static bool ask_git(const char *directory, const struct repository *repository,
                    struct buffer *listing, struct error *error)
{
    static const char *const query[] = {
        "-c",        "core.fsmonitor=false", "ls-files",   "-z", "--others",
        "--ignored", "--exclude-standard",   "--directory"};
    AUTO_LAUNCH struct launch launch = {0};
    char global[PATH_MAX];
    if (!launch_foreign(&launch, &tool_git, &jail_git, error))
        return false;
    launch_grant(&launch, "/dev/null", JAIL_DEVICE);
    launch_grant(&launch, repository->top, JAIL_READ);
    launch_grant(&launch, repository->own, JAIL_READ);
    if (repository->common[0])
        launch_grant(&launch, repository->common, JAIL_READ);
    strings_add(&launch.env, "GIT_CONFIG_NOSYSTEM=1");
    strings_add(&launch.argv, "-C");
    strings_add(&launch.argv, directory);
    strings_add_format(&launch.argv, "--git-dir=%s", repository->own);
    strings_add_format(&launch.argv, "--work-tree=%s", repository->top);
    if (find_global_ignores(global)) {
        launch_grant(&launch, global, JAIL_READ);
        strings_add(&launch.argv, "-c");
        strings_add_format(&launch.argv, "core.excludesFile=%s", global);
    }
    for (size_t i = 0; i < COUNT_OF(query); i++)
        strings_add(&launch.argv, query[i]);
    return child_run(launch_ready(&launch, NULL, 0), listing, error);
}

/* The user chose the workspace, even if a repository around it ignores the whole of it. */
static bool is_wholly_ignored(struct buffer *listing)
{
    return text_equal(buffer_text(listing), "./");
}

static void add_listed(struct buffer *listing, const char *prefix, struct strings *out)
{
    const char *text = buffer_text(listing);
    for (const char *name = text; name < text + listing->length; name += strlen(name) + 1) {
        int length = (int)strlen(name) - text_ends_with(name, "/");
        strings_add_format(out, "%s%s%.*s", prefix, *prefix ? "/" : "", length, name);
    }
}

static bool list_plainly(const char *directory, const char *prefix, struct strings *out,
                         struct error *error)
{
    struct repository repository;
    AUTO_BUFFER struct buffer listing = {0};
    char path[PATH_MAX];
    if (!tool_find(&tool_git, path, error)) {
        AUTO_CLOSE int top = open_directory(AT_FDCWD, directory);
        return fstatat(top, ".gitignore", &(struct stat){0}, 0) < 0;
    }
    if (!use_empty_repository(directory, &repository, error) ||
        !ask_git(directory, &repository, &listing, error))
        return false;
    add_listed(&listing, prefix, out);
    return true;
}

bool git_list_ignored_plainly(const char *directory, struct strings *out, struct error *error)
{
    return list_plainly(directory, "", out, error);
}

bool git_list_ignored(const char *directory, const char *prefix, struct strings *out,
                      struct error *error)
{
    struct repository repository;
    AUTO_BUFFER struct buffer listing = {0};
    bool found = find_repository(directory, &repository);
    bool answered = found && ask_git(directory, &repository, &listing, error);
    if (found && !answered && text_equal(repository.top, directory))
        return false;
    if (!answered || is_wholly_ignored(&listing))
        return list_plainly(directory, prefix, out, error);
    add_listed(&listing, prefix, out);
    return true;
}
