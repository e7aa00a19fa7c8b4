#include "workspace/copies.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "wire/tree.h"
#include "workspace/copy_in.h"
#include "workspace/credentials.h"

enum {
    WITHHELD_TOLD_MAX = 10
};

static bool add_pair(struct strings *pairs, const char *host, const char *guest,
                     struct error *error)
{
    char clean[PATH_MAX];
    const char *home = getenv("HOME");
    bool is_at_home = text_starts_with(host, "~/"), goes_home = *guest == '~';
    if (is_at_home && !(home && *home == '/'))
        return fail(error, "HOME is not set, so write %s in full", host);
    if (!path_clean(guest + goes_home, clean) || strchr(guest, ':') ||
        (goes_home && guest[1] && guest[1] != '/'))
        return fail(error, "write the sandbox's path %s without .. or a colon, and ~ only as ~/",
                    guest);
    bool is_directory = text_ends_with(guest, "/") || text_equal(clean, ".");
    strings_add_format(pairs, "%s%s:%s/%s%s", is_at_home ? home : "", host + is_at_home,
                       goes_home       ? "~"
                       : *guest == '/' ? ""
                                       : "/workspace",
                       clean, is_directory ? "/" : "");
    return true;
}

bool copies_add_copied(struct strings *copied, const char *text, struct error *error)
{
    AUTO_FREE char *host = copy_string(text);
    char *colon = strrchr(host, ':');
    if (!colon || colon == host || !colon[1])
        return fail(error, "write HOSTPATH:GUESTPATH, as in ~/.vimrc:~/.vimrc or data:/srv/data");
    *colon = '\0';
    return add_pair(copied, host, colon + 1, error);
}

bool copies_add_brought(struct strings *brought, const char *text, struct error *error)
{
    char guest[PATH_MAX];
    const char *home = getenv("HOME");
    bool has_home = home && *home == '/';
    if (strchr(text, ':'))
        return copies_add_copied(brought, text, error);
    if (text_starts_with(text, "~/"))
        return !has_home || add_pair(brought, text, text, error);
    if (!has_home || !text_starts_with(text, home) ||
        (!text_ends_with(home, "/") && text[strlen(home)] != '/'))
        return fail(error, "%s is not in your home directory, so write HOSTPATH:GUESTPATH", text);
    text_format(guest, sizeof guest, "~/%s", text + strlen(home));
    return add_pair(brought, text, guest, error);
}

void copies_free(struct copies *copies)
{
    strings_free(&copies->copied);
    strings_free(&copies->brought);
}

/* A directory's contents are the tree, and a file is its only entry. */
struct source {
    char given[PATH_MAX], resolved[PATH_MAX];
    const char *guest;
    struct stat status;
};

/* A link that is named is followed. Sets errno. */
static bool find_source(struct source *source, const char *pair)
{
    source->guest = strrchr(pair, ':') + 1;
    text_format(source->given, PATH_MAX, "%.*s", (int)(source->guest - 1 - pair), pair);
    return realpath(source->given, source->resolved) &&
           stat(source->resolved, &source->status) == 0;
}

static void add_place(struct strings *places, const struct source *source)
{
    bool is_directory = S_ISDIR(source->status.st_mode);
    bool goes_inside = text_ends_with(source->guest, "/");
    strings_add_format(places, "%s%s", source->guest,
                       is_directory  ? (goes_inside ? "" : "/")
                       : goes_inside ? path_last(source->given)
                                     : "");
}

static bool open_source(struct workspace *files, const struct source *source, struct error *error)
{
    files->include_ignored = true;
    if (S_ISDIR(source->status.st_mode))
        return workspace_open(files, source->resolved, error) ||
               fail(error,
                    "%s cannot be read, or is or holds your home directory; name a part of it",
                    source->given);
    memcpy(files->path, source->resolved, PATH_MAX);
    text_format(files->only, sizeof files->only, "%s", path_last(source->resolved));
    path_to_parent(files->path);
    return S_ISREG(source->status.st_mode) ||
           fail(error, "%s is neither a file nor a directory", source->given);
}

/* As the workspace is packed, so that a repository goes in without its hooks and passwords. */
static bool pack_as_workspace(const struct workspace *files, int out, struct error *error)
{
    AUTO_CLOSE int errors = -1, errors_out = -1;
    struct child packer;
    if (!make_pipe(&errors, &errors_out))
        return fail_errno(error, "cannot make a pipe");
    if (!workspace_start_packing(files, out, errors_out, &packer, error))
        return false;
    close_fd(&errors_out);
    return child_finish(&packer, -1, NULL, errors, error);
}

bool copies_pack_copied(const char *pair, int out, struct strings *places, struct error *error)
{
    struct workspace files = {0};
    struct source source;
    if (!find_source(&source, pair))
        return fail_errno(error, "--copy: cannot read %s", source.given);
    add_place(places, &source);
    bool is_packed = open_source(&files, &source, error) && pack_as_workspace(&files, out, error);
    workspace_free(&files);
    return is_packed || fail_within(error, "--copy");
}

struct bringing {
    const struct source *source;
    const struct workspace *files;
    const char *const *secrets;
    size_t withheld;
};

static enum tree_choice withhold(struct bringing *bringing, const char *path, const char *why)
{
    bool is_whole = !*path || bringing->files->only[0];
    if (++bringing->withheld <= WITHHELD_TOLD_MAX)
        notify("%s%s%s stays outside: %s", bringing->source->given, is_whole ? "" : "/",
               is_whole ? "" : path, why);
    else if (bringing->withheld == WITHHELD_TOLD_MAX + 1)
        notify("so do more files of %s", bringing->source->given);
    return TREE_SKIP;
}

/* What is sent is the very bytes that were looked at. */
static enum tree_choice choose_file(struct bringing *bringing, const struct tree_entry *entry,
                                    struct buffer *contents)
{
    AUTO_CLOSE int fd =
        openat(entry->parent, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, BROUGHT_FILE_MAX, contents))
        return withhold(bringing, entry->path,
                        errno == EFBIG ? "it is over 16 MiB; --copy takes it"
                                       : "it cannot be read");
    if (credentials_are_in(buffer_text(contents), contents->length, bringing->secrets))
        return withhold(bringing, entry->path, "it seems to hold a key");
    return TREE_REPLACE;
}

/* No link is ever followed. This only spares the guest those that would dangle. */
static bool leads_out(const struct tree_entry *entry)
{
    char target[PATH_MAX] = "";
    size_t depth = 0;
    const char *rest = target;
    if (readlinkat(entry->parent, entry->name, target, sizeof target - 1) < 0 || *target == '/')
        return true;
    for (const char *at = entry->path; *at; at++)
        depth += *at == '/';
    for (; depth > 0 && text_starts_with(rest, "../"); depth--)
        rest += strlen("../");
    return !path_clean(rest, (char[PATH_MAX]){0});
}

static enum tree_choice choose_brought(void *context, const struct tree_entry *entry,
                                       struct buffer *contents, struct error *error)
{
    struct bringing *bringing = context;
    const struct workspace *files = bringing->files;
    char absolute[PATH_MAX];
    mode_t mode = entry->status.st_mode;
    if (!path_join(absolute, files->path, entry->path, error))
        return TREE_FAIL;
    if ((files->only[0] && (!text_equal(entry->path, files->only) || !S_ISREG(mode))) ||
        text_equal(entry->name, ".git"))
        return TREE_SKIP;
    for (size_t i = 0; i < files->left_out.count; i++)
        if (path_within(absolute, files->left_out.items[i]))
            return TREE_SKIP;
    if (credentials_go_by(entry->name))
        return withhold(bringing, entry->path, "such a file holds credentials");
    if (S_ISLNK(mode) && leads_out(entry))
        return withhold(bringing, entry->path,
                        "it is a link out of that folder; --bring follows one that it names");
    return S_ISREG(mode) ? choose_file(bringing, entry, contents) : TREE_KEEP;
}

static bool lies_among_credentials(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, "/"));)
        if (credentials_go_by(name))
            return true;
    return false;
}

static bool pack_brought(struct bringing *bringing, int out, struct strings *places,
                         struct error *error)
{
    const struct tree_hooks hooks = {.choose = choose_brought, .context = bringing};
    AUTO_CLOSE int top = open_directory(AT_FDCWD, bringing->files->path);
    if (!tree_pack(top, out, &hooks, error))
        return fail_within(error, "--bring %s", bringing->source->given);
    add_place(places, bringing->source);
    return true;
}

bool copies_pack_brought(const char *pair, const char *const *secrets, int out,
                         struct strings *places, struct error *error)
{
    struct workspace files = {0};
    struct source source;
    struct bringing bringing = {&source, &files, secrets, 0};
    bool is_packed = true;
    if (!find_source(&source, pair)) {
        if (errno != ENOENT && errno != ENOTDIR)
            withhold(&bringing, "", "it cannot be read");
    } else if (lies_among_credentials(source.resolved)) {
        withhold(&bringing, "", "it is, or leads to, a place for credentials");
    } else if (!open_source(&files, &source, error)) {
        withhold(&bringing, "", error->text);
    } else {
        is_packed = pack_brought(&bringing, out, places, error);
    }
    workspace_free(&files);
    return is_packed;
}
