#include "base/home.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/distribution.h"

static bool home_base(enum home_kind kind, char out[PATH_MAX], struct error *error)
{
    bool state = kind == HOME_STATE;
    const char *own = getenv("BULKHEAD_HOME");
    const char *xdg = getenv(state ? "XDG_STATE_HOME" : "XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (own && *own)
        return path_join(out, own, state ? "state" : "cache", error);
    if (xdg && *xdg == '/')
        return path_join(out, xdg, "bulkhead", error);
    if (home && *home)
        return path_join(out, home, state ? ".local/state/bulkhead" : ".cache/bulkhead", error);
    return fail(error, "HOME is not set; set it, or set BULKHEAD_HOME to a directory of yours");
}

bool home_path(enum home_kind kind, const char *name, char out[PATH_MAX], struct error *error)
{
    return home_base(kind, out, error) && path_join(out, out, name, error);
}

bool home_directory(enum home_kind kind, const char *folder, char out[PATH_MAX],
                    struct error *error)
{
    char path[PATH_MAX];
    if (!home_path(kind, folder, path, error))
        return false;
    if (!make_directories(path, 0700, error))
        return fail(error, "%s (BULKHEAD_HOME chooses another place)", error->text);
    return realpath(path, out) || fail_errno(error, "cannot resolve %s", path);
}

static bool is_program(const char *directory, const char *name, char out[PATH_MAX])
{
    struct error ignored;
    struct stat status;
    return path_join(out, directory, name, &ignored) && stat(out, &status) == 0 &&
           S_ISREG(status.st_mode) && access(out, X_OK) == 0;
}

bool own_program(const char *name, char out[PATH_MAX], struct error *error)
{
    char beside[PATH_MAX], installed[PATH_MAX];
    if (!realpath("/proc/self/exe", beside))
        return fail_errno(error, "cannot find this program through /proc");
    path_to_parent(beside);
    if (!path_join(installed, beside, "../libexec/bulkhead", error))
        return false;
    return is_program(beside, name, out) || is_program(installed, name, out) ||
           fail(error, "%s is missing from %s; build or install Bulkhead again", name, beside);
}

static bool search_directories(const char *list, const char *name, char out[PATH_MAX])
{
    AUTO_FREE char *copy = copy_string(list);
    char *rest = copy;
    /* A relative entry would let the workspace supply the program. */
    for (const char *directory; (directory = strsep(&rest, ":"));)
        if (*directory == '/' && is_program(directory, name, out))
            return true;
    return false;
}

bool tool_find(const struct tool *tool, char out[PATH_MAX], struct error *error)
{
    const char *path = getenv("PATH");
    return (*tool->name == '/' && is_program("/", tool->name + 1, out)) ||
           search_directories(path ? path : "/usr/local/bin:/usr/bin:/bin", tool->name, out) ||
           search_directories("/usr/sbin:/sbin", tool->name, out) ||
           fail(error, "%s is not on PATH; install it (%s)", tool->name,
                distribution_install_advice(tool->package).text);
}
