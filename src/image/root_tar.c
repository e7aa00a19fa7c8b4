#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "image/root.h"
#include "jail/launch.h"

#define BUILT_NAME "root.squashfs"
#define IMAGE_SIZE_MAX (64 * GIB)

const struct tool tool_sqfstar = {"sqfstar", "squashfs-tools"};

static bool prepare_sqfstar(struct launch *launch, const char *work, struct error *error)
{
    /* lz4, because the guest decompresses it, perhaps on an emulated processor. A fixed time gives
     * the same tar the same digest. */
    static const char *const arguments[] = {
        "-comp",     "lz4",        "-quiet",  "-no-progress", "-mem", "256M",      "-mkfs-time",
        "0",         "-root-time", "0",       "-root-mode",   "755",  "-root-uid", "0",
        "-root-gid", "0",          BUILT_NAME};
    if (!launch_foreign(launch, &tool_sqfstar, &jail_sqfstar, error))
        return false;
    /* It is mksquashfs under another name, and goes by that name. */
    launch->spawn.name = tool_sqfstar.name;
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        strings_add(&launch->argv, arguments[i]);
    launch->jail.max_file_size = IMAGE_SIZE_MAX;
    launch->spawn.directory = work;
    return true;
}

static bool convert(int input, const char *work, struct error *error)
{
    AUTO_LAUNCH struct launch cleaner = {0}, builder = {0};
    AUTO_CLOSE int clean_in = -1, clean_out = -1, errors_in = -1, errors_out = -1;
    if (!launch_own(&cleaner, "bulkhead-unpacker", &jail_converter, error) ||
        !prepare_sqfstar(&builder, work, error))
        return false;
    if (!make_pipe(&clean_in, &clean_out) || !make_pipe(&errors_in, &errors_out))
        return fail_errno(error, "cannot make a pipe");
    strings_add(&cleaner.argv, "root");
    struct child child;
    if (!child_spawn(launch_ready(&cleaner, (int[]){input, clean_out, errors_out}, 3), &child,
                     error))
        return false;
    close_fd(&clean_out);
    close_fd(&errors_out);
    struct error build_error;
    bool built = child_run(launch_ready(&builder, &clean_in, 1), NULL, &build_error);
    /* sqfstar stops at the end mark, before the padding. */
    for (struct tail rest = {0}; built && tail_read(&rest, clean_in);)
        continue;
    close_fd(&clean_in);
    bool cleaned = child_finish(&child, -1, NULL, errors_in, error);
    if (!built && (cleaned || text_starts_with(error->text, "cannot pass")))
        return fail(error, "sqfstar failed: %s", build_error.text);
    return cleaned;
}

bool root_from_tar(const char *tar, const char *work, char built[PATH_MAX], struct error *error)
{
    struct stat status;
    AUTO_CLOSE int input =
        text_equal(tar, "-") ? dup(STDIN_FILENO) : open(tar, O_RDONLY | O_CLOEXEC);
    if (input < 0 || fstat(input, &status) < 0)
        return fail_errno(error, "cannot read %s", tar);
    if (S_ISDIR(status.st_mode))
        return fail(error, "%s is a directory; try `tar -C %s -c . | bulkhead image import - NAME`",
                    tar, tar);
    return (convert(input, work, error) || fail(error, "cannot import %s: %s", tar, error->text)) &&
           path_join(built, work, BUILT_NAME, error);
}
