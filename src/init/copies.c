/* The guest's side of --copy and --bring. */
#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/files.h"
#include "init/disks.h"
#include "init/tasks.h"
#include "wire/tree_read.h"

static const char *home_of(const struct errand *errand)
{
    const struct strings *env = &errand->job->env;
    for (size_t i = 0; i < env->count; i++)
        if (text_starts_with(env->items[i], "HOME="))
            return env->items[i] + strlen("HOME=");
    return errand->account->home;
}

static bool unpack_copy(struct tree_reader *reader, const char *place, const char *home,
                        bool keeps_newer)
{
    char path[PATH_MAX], directory[PATH_MAX];
    struct stat status;
    struct tree_target target = {.overwrite = true, .keeps_newer = keeps_newer};
    text_format(path, sizeof path, "%s%s", *place == '~' ? home : "", place + (*place == '~'));
    memcpy(directory, path, sizeof path);
    if (!text_ends_with(path, "/") && (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))) {
        target.top_name = path_last(path);
        path_to_parent(directory);
    }
    if (!make_directories(directory, 0755, reader->error))
        return false;
    AUTO_CLOSE int fd = target.directory = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(reader->error, "cannot open %s", directory);
    return tree_unpack_next(reader, &target) || fail_within(reader->error, "%s", path);
}

int task_unpack_copies(const void *context)
{
    static struct tree_reader reader = {.in = STDIN_FILENO, .size_max = UINT64_MAX};
    static struct error error;
    const struct errand *errand = context;
    const struct job *job = errand->job;
    bool is_taken = true;
    reader.error = &error;
    /* The files are the user's, wherever they go. */
    prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP);
    account_become(errand->account);
    for (size_t i = 0; is_taken && i < job->brought.count; i++)
        is_taken = unpack_copy(&reader, job->brought.items[i], home_of(errand),
                               disk_use() == DISK_REOPENED);
    for (size_t i = 0; is_taken && i < job->copied.count; i++)
        is_taken = unpack_copy(&reader, job->copied.items[i], home_of(errand), false);
    if (!is_taken)
        say("%s", error.text);
    return !is_taken;
}
