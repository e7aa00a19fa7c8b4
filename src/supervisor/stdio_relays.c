#include "supervisor/stdio_relays.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "supervisor/relay.h"

/* Static, because a thread that is stuck in a write outlives whoever started it. */
static struct relay input = {.done = -1}, output = {.done = -1}, errors = {.done = -1},
                    messages = {.done = -1};
static int messages_fd = -1;

bool stdio_is_merged(void)
{
    struct stat one, other;
    return fstat(STDOUT_FILENO, &one) == 0 && fstat(STDERR_FILENO, &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool stdio_relay_messages(struct error *error)
{
    messages_fd = relay_output(&messages, STDERR_FILENO, error);
    if (messages_fd < 0)
        return false;
    /* A pipe holds all that we ever say, since every kind of message is capped. */
    INVARIANT(set_nonblocking(messages_fd));
    say_through(messages_fd);
    return true;
}

static bool attach(struct channel *channel, enum stream_id id, enum stream_role role, int fd)
{
    if (fd >= 0)
        channel_attach(channel, id, role, fd);
    return fd >= 0;
}

bool stdio_attach(struct channel *channel, bool with_stdin, struct error *error)
{
    return (!with_stdin || attach(channel, STREAM_STDIN, STREAM_SENDS,
                                  relay_input(&input, STDIN_FILENO, error))) &&
           attach(channel, STREAM_STDOUT, STREAM_RECEIVES,
                  relay_output(&output, STDOUT_FILENO, error)) &&
           (stdio_is_merged() || attach(channel, STREAM_STDERR, STREAM_RECEIVES,
                                        relay_output(&errors, STDERR_FILENO, error)));
}

static bool await(const struct relay *relay, int interrupt_fd, int patience_ms)
{
    struct pollfd either[] = {{relay->done, POLLIN, 0}, {interrupt_fd, POLLIN, 0}};
    return relay->done < 0 ||
           (poll(either, COUNT_OF(either), patience_ms) > 0 && either[0].revents);
}

bool stdio_await_output(int interrupt_fd, int patience_ms)
{
    bool output_taken = await(&output, interrupt_fd, patience_ms);
    return await(&errors, interrupt_fd, output_taken ? patience_ms : 0) && output_taken;
}

bool stdio_check(struct error *error)
{
    errno = output.failure ? output.failure : errors.failure;
    return errno == 0 || fail_errno(error, "cannot write the command's output");
}

void stdio_await_messages(int interrupt_fd, int patience_ms)
{
    say_through(STDERR_FILENO);
    close_fd(&messages_fd);
    await(&messages, interrupt_fd, patience_ms);
}
