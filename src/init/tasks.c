#include "init/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/files.h"
#include "init/memory.h"
#include "init/root_tar.h"
#include "init/system.h"
#include "wire/selection.h"
#include "wire/tree.h"

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127
};

static int complain(const struct error *error)
{
    say("%s",
        errno == ENOSPC ? "it does not fit on the sandbox's disk; raise --disk" : error->text);
    return 1;
}

static int open_place(const char *place, struct error *error)
{
    int fd = open(*place ? place : WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot open %s in the sandbox", place);
    return fd;
}

int task_unpack_files(const void *context)
{
    const struct errand *errand = context;
    const struct job *job = errand->job;
    struct error error;
    account_become(errand->account);
    struct tree_target target = {.directory = open_place(job->place, &error),
                                 .size_max = UINT64_MAX,
                                 .overwrite = job->place[0] != '\0'};
    struct stat old;
    bool only_contents = job->placement == PLACE_AS_CONTENTS;
    bool existed = only_contents && lstat(job->place, &old) == 0 && S_ISREG(old.st_mode);
    if (only_contents && target.directory >= 0) {
        say("%s is a directory", job->place);
        return 1;
    }
    if (target.directory < 0) {
        char directory[PATH_MAX];
        text_format(directory, sizeof directory, "%s", job->place);
        if (job->placement != PLACE_INSIDE) {
            path_to_parent(directory);
            target.top_name = path_last(job->place);
        }
        target.directory =
            make_directories(directory, 0755, &error) ? open_place(directory, &error) : -1;
    }
    if (target.directory < 0 || !tree_unpack_to(STDIN_FILENO, &target, &error))
        return complain(&error);
    return existed && chmod(job->place, old.st_mode & 0777) < 0;
}

static int wait_for_end(const struct job *job)
{
    close(EXEC_REPORT_FD);
    for (char ignored[4096]; job->has_stdin && read(STDIN_FILENO, ignored, sizeof ignored) > 0;)
        continue;
    if (job->is_detached && !job->has_stdin)
        pause();
    return 0;
}

static int explain_failed_exec(const char *name)
{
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

/* It outlives its worker, and so has nobody to print to. `*errors` is the way to say why it could
 * not be executed. */
static void detach(int *errors)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, 0);
    *errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    say_through(*errors);
}

/* Returns only with the status of a failure. */
static int execute(const struct errand *errand)
{
    const struct job *job = errand->job;
    AUTO_CLOSE int errors = -1;
    if (job->directory[0] && errand->argv == &job->argv && chdir(job->directory) < 0) {
        say("--workdir: cannot enter %s: %s", job->directory, strerrordesc_np(errno));
        return EXIT_OWN_FAILURE;
    }
    if (job->kind == JOB_EXEC && job->is_detached)
        detach(&errors);
    environ = job->env.items;
    for (size_t i = 0; errand->argv == &job->setup && i < job->setup_env.count; i++)
        putenv(job->setup_env.items[i]);
    account_export(errand->account);
    setenv("LANG", "C.UTF-8", false);
    execvp(errand->argv->items[0], errand->argv->items);
    return explain_failed_exec(errand->argv->items[0]);
}

int task_run_command(const void *context)
{
    const struct errand *errand = context;
    if (errand->argv->count == 0)
        return wait_for_end(errand->job);
    memory_spare_this_process(false);
    umask(022);
    if (errand->takes_terminal)
        INVARIANT(ioctl(STDOUT_FILENO, TIOCSCTTY, 0) == 0 &&
                  fchown(STDOUT_FILENO, errand->account->user, (gid_t)-1) == 0);
    account_become(errand->account);
    fcntl(EXEC_REPORT_FD, F_SETFD, FD_CLOEXEC);
    uint8_t status = (uint8_t)execute(errand);
    return write_all(EXEC_REPORT_FD, &status, 1) ? status : EXIT_OWN_FAILURE;
}

static enum tree_choice choose_result(void *wanted, const struct tree_entry *entry,
                                      struct buffer *contents, struct error *error)
{
    (void)contents;
    (void)error;
    return is_selected(wanted, entry->path, S_ISDIR(entry->status.st_mode)) ? TREE_KEEP : TREE_SKIP;
}

/* On EPIPE the host's side has stopped, and says why. */
int task_pack_results(const void *context)
{
    const struct job *job = ((const struct errand *)context)->job;
    const struct tree_hooks hooks = {.choose = choose_result, .context = (void *)&job->results};
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    int place = open_place(job->place, &error);
    return (place >= 0 && tree_pack(place, STDOUT_FILENO, &hooks, &error)) || errno == EPIPE
               ? 0
               : complain(&error);
}

int task_pack_root(const void *context)
{
    (void)context;
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    return root_tar_write(STDOUT_FILENO, &error) || errno == EPIPE ? 0 : complain(&error);
}
