#include "init/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "init/system.h"
#include "wire/selection.h"
#include "wire/tree.h"

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127
};

int task_unpack_workspace(const void *job)
{
    (void)job;
    struct error error;
    if (tree_unpack(STDIN_FILENO, open_directory(AT_FDCWD, WORKSPACE), UINT64_MAX, &error))
        return 0;
    if (errno == ENOSPC)
        say("it does not fit on the sandbox's disk; raise --disk");
    else
        say("%s", error.text);
    return 1;
}

int task_run_command(const void *context)
{
    const struct job *job = context;
    const struct rlimit files = {1024, MIB}; /* as systemd sets them */
    const char *name = job->argv.items[0];
    setrlimit(RLIMIT_NOFILE, &files);
    umask(022);
    environ = job->env.items;
    execvp(name, job->argv.items);
    if (errno == ENOENT && strchr(name, '/') && path_exists(name)) {
        say("%s: its interpreter or dynamic loader is not in the image", name);
        return EXIT_NOT_EXECUTABLE;
    }
    if (errno == ENOENT) {
        say("%s: not found in the sandbox; --image chooses what is installed there", name);
        return EXIT_NOT_FOUND;
    }
    say("%s: cannot be executed: %s", name, strerrordesc_np(errno));
    return EXIT_NOT_EXECUTABLE;
}

static enum tree_choice choose_result(void *job, const struct tree_entry *entry,
                                      struct buffer *contents, struct error *error)
{
    (void)contents;
    (void)error;
    const struct strings *wanted = &((const struct job *)job)->results;
    return is_selected(wanted, entry->path, S_ISDIR(entry->status.st_mode)) ? TREE_KEEP : TREE_SKIP;
}

int task_pack_results(const void *job)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    if (tree_pack(open_directory(AT_FDCWD, WORKSPACE), STDOUT_FILENO, choose_result, (void *)job,
                  &error) ||
        errno == EPIPE) /* the host's unpacker has stopped, and says why */
        return 0;
    say("%s", error.text);
    return 1;
}
