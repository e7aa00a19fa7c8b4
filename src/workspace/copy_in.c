#include "workspace/copy_in.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include "wire/selection.h"
#include "wire/tree.h"
#include "workspace/git.h"
#include "workspace/git_copy.h"

struct packing {
    const struct workspace *workspace;
    struct strings ignored; /* sorted, from the top of the workspace */
    struct git_copy git;
    bool only_looks; /* at each file's size and times, which go into the digester */
    struct manifest manifest;
    struct digester digester;
};

static bool holds_home(const char *directory, const char *home)
{
    char resolved[PATH_MAX];
    return home && realpath(home, resolved) && path_within(resolved, directory);
}

bool workspace_open(struct workspace *workspace, const char *path, struct error *error)
{
    errno = 0;
    const struct passwd *user = getpwuid(getuid());
    if (!user)
        end_if_out_of_memory();
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !realpath(path, workspace->path))
        return fail_errno(error, "cannot use %s as the workspace", path);
    if (text_equal(workspace->path, "/") || holds_home(workspace->path, getenv("HOME")) ||
        holds_home(workspace->path, user ? user->pw_dir : NULL))
        return fail(error,
                    "%s is or holds your home directory, which is too much to copy into a sandbox; "
                    "run in a project's directory, or pass --workspace DIR or --no-workspace",
                    workspace->path);
    for (enum home_kind kind = HOME_STATE; kind <= HOME_CACHE; kind++) {
        char own[PATH_MAX];
        if (!home_directory(kind, "", own, error))
            return false;
        strings_add(&workspace->left_out, own);
    }
    return true;
}

void workspace_free(struct workspace *workspace)
{
    strings_free(&workspace->left_out);
    strings_free(&workspace->chosen);
    strings_free(&workspace->exactly);
}

static bool add_ignored(struct packing *packing, const char *absolute, const char *relative,
                        struct error *error)
{
    if (packing->workspace->include_ignored)
        return true;
    if (!git_list_ignored(absolute, relative, &packing->ignored, error))
        return fail(error, "cannot tell what git ignores in %s: %s; --include-ignored copies all",
                    absolute, error->text);
    strings_sort(&packing->ignored);
    return true;
}

static void note_sent(void *context, const struct tree_entry *entry, const void *bytes,
                      size_t length)
{
    struct packing *packing = context;
    if (has_git_component(entry->path))
        return;
    if (length > 0)
        digester_add(&packing->digester, bytes, length);
    else
        manifest_add(&packing->manifest, entry->path,
                     (struct file_state){kind_of(entry->status.st_mode),
                                         digester_finish(&packing->digester)});
}

static bool is_wanted(const struct packing *packing, const struct tree_entry *entry)
{
    const struct workspace *workspace = packing->workspace;
    if (strings_sorted_contain(&packing->ignored, entry->path))
        return false;
    if (workspace->only[0])
        return path_within(entry->path, workspace->only);
    if (workspace->exactly.count > 0)
        return strings_sorted_contain(&workspace->exactly, entry->path);
    return workspace->chosen.count == 0 ||
           is_selected(&workspace->chosen, entry->path, S_ISDIR(entry->status.st_mode));
}

static enum tree_choice choose_directory(struct packing *packing, const struct tree_entry *entry,
                                         struct error *error)
{
    char absolute[PATH_MAX], inner_git[NAME_MAX + sizeof "/.git"];
    if (!path_join(absolute, packing->workspace->path, entry->path, error))
        return TREE_FAIL;
    for (size_t i = 0; i < packing->workspace->left_out.count; i++)
        if (text_equal(absolute, packing->workspace->left_out.items[i]))
            return TREE_SKIP;
    /* The outer repository's rules stop at an inner one. */
    text_format(inner_git, sizeof inner_git, "%s/.git", entry->name);
    if (fstatat(entry->parent, inner_git, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0 &&
        !add_ignored(packing, absolute, entry->path, error))
        return TREE_FAIL;
    return TREE_KEEP;
}

static void look_at(struct packing *packing, const struct tree_entry *entry)
{
    const struct stat *status = &entry->status;
    const int64_t facts[] = {status->st_size, (int64_t)status->st_ino, status->st_ctim.tv_sec,
                             status->st_ctim.tv_nsec};
    digester_add(&packing->digester, entry->path, strlen(entry->path) + 1);
    if (!S_ISDIR(status->st_mode))
        digester_add(&packing->digester, facts, sizeof facts);
}

static enum tree_choice choose(void *context, const struct tree_entry *entry,
                               struct buffer *contents, struct error *error)
{
    struct packing *packing = context;
    if (!is_wanted(packing, entry))
        return TREE_SKIP;
    enum tree_choice choice = git_copy_choose(&packing->git, entry, contents, error);
    if (choice != TREE_KEEP)
        return choice;
    if (packing->only_looks)
        look_at(packing, entry);
    if (S_ISDIR(entry->status.st_mode))
        return choose_directory(packing, entry, error);
    return packing->only_looks ? TREE_SKIP : TREE_KEEP;
}

/* Keeps errno. */
static bool walk(struct packing *packing, int out, bool wants_manifest, struct error *error)
{
    const struct workspace *workspace = packing->workspace;
    const struct tree_hooks hooks = {
        .choose = choose, .sent = wants_manifest ? note_sent : NULL, .context = packing};
    AUTO_CLOSE int top = open_directory(AT_FDCWD, workspace->path);
    packing->git.workspace = workspace;
    git_copy_begin(&packing->git);
    bool walked =
        add_ignored(packing, workspace->path, "", error) && tree_pack(top, out, &hooks, error);
    git_copy_end(&packing->git);
    strings_free(&packing->ignored);
    return walked;
}

bool workspace_scan(const struct workspace *workspace, struct manifest *manifest,
                    struct error *error)
{
    struct packing packing = {.workspace = workspace};
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool walked = walk(&packing, null, true, error);
    *manifest = packing.manifest;
    manifest_sort(manifest);
    return walked;
}

bool workspace_fingerprint(const struct workspace *workspace, struct digest *fingerprint,
                           struct error *error)
{
    struct packing packing = {.workspace = workspace, .only_looks = true};
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool walked = walk(&packing, null, false, error);
    *fingerprint = digester_finish(&packing.digester);
    return walked;
}

static int pack(const void *context)
{
    const struct workspace *workspace = context;
    struct packing packing = {.workspace = workspace,
                              .manifest.is_of_layer = workspace->becomes_layer};
    const char *manifest_path = workspace->manifest_path;
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    if (walk(&packing, STDOUT_FILENO, *manifest_path, &error) &&
        (!*manifest_path || manifest_save(&packing.manifest, manifest_path, &error)))
        return 0;
    if (errno == EPIPE) /* whoever reads it has stopped, and says why */
        return 0;
    say("%s", error.text);
    return 1;
}

/* Whoever takes the tree checks it, as it does any other. */
static int pass_on(const void *unused)
{
    (void)unused;
    signal(SIGPIPE, SIG_IGN);
    while (splice(STDIN_FILENO, NULL, STDOUT_FILENO, NULL, MIB, 0) > 0)
        continue;
    return 0;
}

bool workspace_start_packing(const struct workspace *workspace, int out, int errors,
                             struct child *child, struct error *error)
{
    const struct spawn spawn = {
        .argv = (const char *[]){"the copy of the workspace", NULL},
        .fds = (int[]){workspace->is_packed ? workspace->packed_fd : -1, out, errors},
        .fd_count = 3,
        .run = workspace->is_packed ? pass_on : pack,
        .context = workspace};
    return child_spawn(&spawn, child, error);
}
