#include <fcntl.h>
#include <unistd.h>

#include "image/root.h"
#include "jail/launch.h"
#include "unpacker/flatten.h"
#include "unpacker/limits.h"

#define BUILT_NAME "root.squashfs"

const struct tool tool_sqfstar = {"sqfstar", "squashfs-tools"};

static bool prepare_sqfstar(struct launch *launch, const char *work, struct error *error)
{
    /* lz4, because the guest decompresses it, perhaps on an emulated processor. */
    static const char *const arguments[] = {
        "-comp", "lz4",       "-quiet", "-no-progress", "-mem", "128M",    "-root-mode",
        "755",   "-root-uid", "0",      "-root-gid",    "0",    BUILT_NAME};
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

/* Without a name, so that it goes when the import does, however that ends. */
static int open_scratch(const char *work)
{
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, work);
    int fd = openat(directory, "scratch", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        unlinkat(directory, "scratch", 0);
    return fd;
}

static bool convert(int input, const char *name, const char *work, int settings,
                    struct error *error)
{
    AUTO_LAUNCH struct launch flattener = {0}, builder = {0};
    AUTO_CLOSE int flat_in = -1, flat_out = -1, errors_in = -1, errors_out = -1;
    AUTO_CLOSE int spool = open_scratch(work);
    if (spool < 0)
        return fail_errno(error, "cannot write in %s", work);
    if (!launch_own(&flattener, "bulkhead-unpacker", &jail_converter, error) ||
        !prepare_sqfstar(&builder, work, error))
        return false;
    if (!make_pipe(&flat_in, &flat_out) || !make_pipe(&errors_in, &errors_out))
        return fail_errno(error, "cannot make a pipe");
    fcntl(flat_in, F_SETPIPE_SZ, (int)MIB); /* only for speed */
    strings_add(&flattener.argv, name ? "image" : "root");
    if (name)
        strings_add(&flattener.argv, name);
    const int fds[FLATTEN_FD_COUNT] = {
        input, flat_out, errors_out, [FLATTEN_SPOOL_FD] = spool, [FLATTEN_SETTINGS_FD] = settings};
    struct child child;
    if (!child_spawn(launch_ready(&flattener, fds, COUNT_OF(fds)), &child, error))
        return false;
    close_fd(&flat_out);
    close_fd(&errors_out);
    close_fd(&spool);
    uint32_t latest_time;
    if (read_fully(flat_in, &latest_time, sizeof latest_time) != sizeof latest_time)
        return child_finish(&child, -1, NULL, errors_in, error) &&
               fail(error, "the unpacker gave nothing; please report it");
    /* So that the same files get the same digest: sqfstar 4.5 ignores -root-time. */
    strings_add_format(&builder.env, "SOURCE_DATE_EPOCH=%u", latest_time);
    struct error build_error;
    bool built = child_run(launch_ready(&builder, &flat_in, 1), NULL, &build_error);
    /* sqfstar may stop within the end mark. */
    for (struct tail rest = {0}; built && tail_read(&rest, flat_in);)
        continue;
    close_fd(&flat_in);
    bool flattened = child_finish(&child, -1, NULL, errors_in, error);
    if (!built && (flattened || text_starts_with(error->text, "cannot pass")))
        return fail(error, "sqfstar failed: %s", build_error.text);
    return flattened;
}

bool root_from_archive(int input, const char *name, const char *work, struct built_root *built,
                       struct error *error)
{
    AUTO_CLOSE int settings = open_scratch(work);
    if (settings < 0)
        return fail_errno(error, "cannot write in %s", work);
    if (!convert(input, name, work, settings, error))
        return false;
    if (lseek(settings, 0, SEEK_SET) < 0 || !read_to_end(settings, SETTINGS_MAX, &built->settings))
        return fail_errno(error, "cannot read its settings");
    return path_join(built->path, work, BUILT_NAME, error);
}
