#include "jail/launch.h"

#include <unistd.h>

#include "jail/layers.h"

/* Some systems grant the namespace and then refuse what it is for, so try all of it. */
static bool try_namespaces(struct error *error)
{
    const struct jail trial = {.profile = &jail_gate, .layers = {.namespaces = true}};
    AUTO_CLOSE int errors_in = -1, errors_out = -1;
    struct child child = {.pid = make_pipe(&errors_in, &errors_out) ? fork() : -1};
    if (child.pid < 0)
        return fail_errno(error, "cannot start a process");
    if (child.pid == 0) {
        say_through(errors_out);
        if (namespaces_enter(&trial, error))
            _exit(0);
        say("%s", error->text);
        _exit(1);
    }
    close_fd(&errors_out);
    return child_finish(&child, -1, NULL, errors_in, error);
}

struct jail_layers jail_layers_found(struct error *why_no_namespaces)
{
    static struct jail_layers layers;
    static struct error why;
    static bool tried;
    if (!tried)
        layers = (struct jail_layers){try_namespaces(&why), landlock_abi()};
    tried = true;
    if (why_no_namespaces)
        *why_no_namespaces = why;
    return layers;
}

static bool begin(struct launch *launch, const char *program, const struct jail_profile *profile,
                  struct error *error)
{
    launch->jail = (struct jail){.profile = profile, .layers = jail_layers_found(NULL)};
    strings_add(&launch->argv, program);
    strings_add(&launch->env, "LC_ALL=C");
    return jail_feasible(profile, launch->jail.layers, error);
}

bool launch_own(struct launch *launch, const char *name, const struct jail_profile *profile,
                struct error *error)
{
    char program[PATH_MAX];
    if (!own_program(name, program, error) || !begin(launch, program, profile, error))
        return false;
    strings_add_format(&launch->env, JAIL_LAYERS_VARIABLE "=%d,%d", launch->jail.layers.namespaces,
                       launch->jail.layers.landlock_abi);
    return true;
}

static bool enter_before_exec(const void *jail, struct error *error)
{
    return jail_enter(jail, error);
}

bool launch_foreign(struct launch *launch, const struct tool *tool,
                    const struct jail_profile *profile, struct error *error)
{
    static const char *const libraries[] = {"/usr/lib", "/usr/lib64", "/lib", "/lib64",
                                            "/etc/ld.so.cache"};
    static const char *const loaders[] = {"/lib64/ld-linux-x86-64.so.2",
                                          "/lib/ld-linux-aarch64.so.1"};
    char found[PATH_MAX], program[PATH_MAX];
    if (!tool_find(tool, found, error))
        return false;
    if (!realpath(found, program))
        return fail_errno(error, "cannot resolve %s", found);
    if (!begin(launch, program, profile, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        launch_grant(launch, libraries[i], JAIL_READ);
    for (size_t i = 0; i < COUNT_OF(loaders); i++)
        if (realpath(loaders[i], found))
            launch_grant(launch, found, JAIL_EXECUTE);
    if (!path_within(program, "/usr/bin") && !path_within(program, "/usr/libexec"))
        launch_grant_installed(launch, "lib");
    launch_grant(launch, program, JAIL_EXECUTE);
    /* Each arena takes 64 MiB of address space, and glibc would make eight for each processor. */
    strings_add(&launch->env, "MALLOC_ARENA_MAX=8");
    launch->spawn.before_exec = enter_before_exec;
    launch->spawn.execute = seccomp_execute;
    launch->spawn.context = &launch->jail;
    return true;
}

void launch_grant(struct launch *launch, const char *path, enum jail_access access)
{
    strings_add(&launch->paths, path);
    jail_grant(&launch->jail, launch->paths.items[launch->paths.count - 1], access);
}

void launch_grant_installed(struct launch *launch, const char *relative_path)
{
    char path[PATH_MAX];
    struct error too_long;
    text_format(path, sizeof path, "%s", launch->argv.items[0]);
    path_to_parent(path);
    if (!text_ends_with(path, "/bin") && !text_ends_with(path, "/libexec"))
        return;
    path_to_parent(path);
    if (path_join(path, path, relative_path, &too_long))
        launch_grant(launch, path, JAIL_READ);
}

const struct spawn *launch_ready(struct launch *launch, const int *fds, size_t fd_count)
{
    launch->spawn.argv = (const char *const *)launch->argv.items;
    launch->spawn.env = (const char *const *)launch->env.items;
    launch->spawn.fds = fds;
    launch->spawn.fd_count = fd_count;
    return &launch->spawn;
}

void launch_free(struct launch *launch)
{
    strings_free(&launch->argv);
    strings_free(&launch->env);
    strings_free(&launch->paths);
}
