/* git-remote-bulkhead: lets git fetch from and push to bulkhead::NAME; see gitremote-helpers(7).
 * The other end runs in the guest, and the user's own git does all the writing here. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "git_remote/filter.h"
#include "operations/operations.h"

enum {
    COMPLAINTS_MAX = 64 * KIB,
    EXIT_NOT_FOUND = 127
};

struct connection {
    const char *sandbox;
    bool is_push;
};

/* A byte at a time, since all that follows "connect" belongs to the guest. */
static bool read_command(char *line, size_t capacity)
{
    for (size_t length = 0; length < capacity - 1 && read(STDIN_FILENO, &line[length], 1) == 1;
         length++) {
        if (line[length] == '\n') {
            line[length] = '\0';
            return length > 0;
        }
    }
    return false;
}

static int serve_in_child(const void *context)
{
    const struct connection *connection = context;
    return operation_serve_git(connection->sandbox, connection->is_push, &(struct outcome){0});
}

static ssize_t read_more(int fd, struct buffer *buffer)
{
    ssize_t count = read(fd, buffer_reserve(buffer, 64 * KIB), 64 * KIB);
    buffer->length += (size_t)MAX(count, 0);
    return count;
}

static void tell_complaints(struct buffer *complaints, bool is_last)
{
    for (;;) {
        const char *line = buffer_text(complaints);
        size_t length = strcspn(line, "\n");
        if (length == complaints->length && (!is_last || length == 0))
            return;
        size_t prefix = text_starts_with(line, "bulkhead: ") ? strlen("bulkhead: ") : 0;
        say("%.*s", (int)(length - prefix), line + prefix);
        buffer_consume(complaints, MIN(length + 1, complaints->length));
    }
}

static bool relay(struct git_filter *filter, int output, int errors, struct error *error)
{
    AUTO_BUFFER struct buffer in = {0}, out = {0}, complaints = {0};
    struct pollfd sources[] = {{output, POLLIN, 0}, {errors, POLLIN, 0}};
    size_t complained = 0;
    while (sources[0].fd >= 0 || sources[1].fd >= 0) {
        poll(sources, COUNT_OF(sources), -1);
        if (sources[0].revents && read_more(output, &in) <= 0)
            sources[0].fd = -1;
        if (!git_filter_take(filter, &in, &out, error))
            return false;
        if (!write_all(STDOUT_FILENO, buffer_bytes(&out), out.length))
            return fail_errno(error, "cannot write to git");
        buffer_consume(&out, out.length);
        ssize_t count = sources[1].revents ? read_more(errors, &complaints) : 0;
        if (sources[1].revents && count <= 0)
            sources[1].fd = -1;
        if ((complained += (size_t)MAX(count, 0)) > COMPLAINTS_MAX)
            return fail(error, "the sandbox's git complains without end");
        tell_complaints(&complaints, sources[1].fd < 0);
    }
    return true;
}

static bool find_size_max(const char *sandbox, uint64_t *size_max, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    if (!registry_find_with_fleet(&entry, sandbox, error))
        return false;
    *size_max = (uint64_t)number_at(entry.record, "disk");
    return true;
}

static bool connect_to(const struct connection *connection, struct error *error)
{
    __attribute__((cleanup(git_filter_free))) struct git_filter filter = {.is_push =
                                                                              connection->is_push};
    AUTO_CLOSE int output = -1, their_output = -1, errors = -1, their_errors = -1;
    struct child child;
    if (!find_size_max(connection->sandbox, &filter.size_max, error))
        return false;
    if (!make_pipe(&output, &their_output) || !make_pipe(&errors, &their_errors) ||
        !write_all(STDOUT_FILENO, "\n", 1))
        return fail_errno(error, "cannot connect git to the sandbox");
    const struct spawn spawn = {.argv = (const char *[]){"git in the sandbox", NULL},
                                .fds = (int[]){STDIN_FILENO, their_output, their_errors},
                                .fd_count = 3,
                                .run = serve_in_child,
                                .context = connection};
    if (!child_spawn(&spawn, &child, error))
        return false;
    close_fd(&their_output);
    close_fd(&their_errors);
    if (!relay(&filter, output, errors, error)) {
        child_kill(&child);
        return false;
    }
    if (child_wait(&child))
        return true;
    if (WIFEXITED(child.status) && WEXITSTATUS(child.status) == EXIT_NOT_FOUND)
        return fail(error, "the sandbox has no git; `bulkhead diff` and `apply` need none");
    return fail(error, "git did not finish in the sandbox");
}

int main(int argc, char **argv)
{
    char command[256];
    struct error error;
    if (argc != 3) {
        say("git runs this program, as in `git fetch bulkhead::NAME BRANCH:BRANCH`");
        return EXIT_OWN_FAILURE;
    }
    signal(SIGCHLD, SIG_DFL);
    while (read_command(command, sizeof command)) {
        const struct connection connection = {argv[2],
                                              text_equal(command, "connect git-receive-pack")};
        if (text_equal(command, "capabilities")) {
            dprintf(STDOUT_FILENO, "connect\n\n");
            continue;
        }
        if (!connection.is_push && !text_equal(command, "connect git-upload-pack"))
            error_set(&error, "a sandbox can only be fetched from and pushed to");
        else if (connect_to(&connection, &error))
            return 0;
        say("%s", error.text);
        return EXIT_OWN_FAILURE;
    }
    return 0;
}
