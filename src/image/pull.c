#include "image/pull.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/process.h"
#include "image/progress.h"
#include "image/reference.h"

#define ARCHIVE_NAME "pulled.tar"

const struct tool tool_skopeo = {"skopeo", "skopeo"};

static void add_source(struct strings *argv, const char *reference)
{
    strings_add_format(argv, "docker://%s", reference_in_full(reference).text);
}

bool pull_manifest_digest(const char *reference, struct digest *out)
{
    AUTO_STRINGS struct strings arguments = {0};
    AUTO_BUFFER struct buffer manifest = {0};
    struct error ignored;
    strings_add(&arguments, "inspect");
    strings_add(&arguments, "--raw");
    add_source(&arguments, reference);
    if (!tool_run(&tool_skopeo, (const char *const *)arguments.items, NULL, &manifest, &ignored))
        return false;
    *out = digest_of(buffer_text(&manifest), manifest.length);
    return true;
}

/* Its last line is: time="..." level=fatal msg="step: step: cause" */
static void explain(const char *reference, const struct child *child, const struct tail *tail,
                    struct error *error)
{
    char line[sizeof tail->bytes];
    const char *cause = strstr(tail_line(tail, "level=fatal", line, sizeof line), "msg=\"");
    if (!cause) {
        child_explain(child, tail, error);
        error_set(error, "skopeo failed: %s", error->text);
        return;
    }
    cause += strlen("msg=\"");
    if (text_starts_with(cause, "initializing source ") && strstr(cause, ": "))
        cause = strstr(cause, ": ") + 2;
    int length = (int)MIN(strlen(cause) - text_ends_with(cause, "\""), 400);
    const char *host = reference_names_registry(reference) ? reference : "docker.io";
    if (strstr(cause, "unauthorized") || strstr(cause, "denied") || strstr(cause, "password") ||
        strstr(cause, "authentication required"))
        error_set(error, "%.*s; check the name, or log in with `skopeo login %.*s`", length, cause,
                  (int)strcspn(host, "/"), host);
    else
        error_set(error, "%.*s; check the name, and that the registry can be reached", length,
                  cause);
}

static void watch_to_end(int errors_fd, struct tail *tail, struct progress *progress)
{
    struct pollfd sources[] = {{errors_fd, POLLIN, 0}, {progress->from_program, POLLIN, 0}};
    while (sources[0].fd >= 0 || sources[1].fd >= 0) {
        if (poll(sources, COUNT_OF(sources), -1) < 0)
            continue;
        if (sources[0].revents && !tail_read(tail, errors_fd))
            sources[0].fd = -1;
        if (sources[1].revents && !progress_relay(progress))
            sources[1].fd = -1;
    }
}

/* skopeo runs with the user's rights, since it needs their network, credentials and helpers. It is
 * told to keep layers as they come. */
static bool run_skopeo(const char *reference, const char *work, struct error *error)
{
    static const char *const options[] = {"copy", "--retry-times=2", "--remove-signatures",
                                          "--dest-oci-accept-uncompressed-layers"};
    char program[PATH_MAX];
    AUTO_STRINGS struct strings argv = {0};
    AUTO_CLOSE int errors_in = -1, errors_out = -1, bars = -1;
    if (!tool_find(&tool_skopeo, program, error))
        return false;
    if (!make_pipe(&errors_in, &errors_out))
        return fail_errno(error, "cannot make a pipe");
    /* skopeo would cut the store's own path at a colon, so it gets the directory as a descriptor.
     */
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, work);
    strings_add(&argv, program);
    strings_add_format(&argv, "--tmpdir=%s", work);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        strings_add(&argv, options[i]);
    add_source(&argv, reference);
    strings_add(&argv, "oci-archive:/proc/self/fd/3/" ARCHIVE_NAME);
    struct progress progress;
    progress_open(&progress, &bars);
    const int fds[] = {-1, bars, errors_out, directory};
    const struct spawn spawn = {
        .argv = (const char *const *)argv.items, .fds = fds, .fd_count = COUNT_OF(fds)};
    struct child child;
    struct tail tail = {0};
    bool started = child_spawn(&spawn, &child, error);
    close_fd(&errors_out);
    close_fd(&bars);
    watch_to_end(errors_in, &tail, &progress);
    close_fd(&progress.from_program);
    if (!started || child_wait(&child))
        return started;
    explain(reference, &child, &tail, error);
    return false;
}

int pull_archive(const char *reference, const char *work, struct error *error)
{
    char path[PATH_MAX];
    if (!run_skopeo(reference, work, error) || !path_join(path, work, ARCHIVE_NAME, error))
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot read what skopeo wrote");
    unlink(path);
    return fd;
}
