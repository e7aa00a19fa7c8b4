#include "job/stdio_relays.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"
#include "job/relay.h"

/* Static, because a thread that is stuck in a write outlives whoever started it. */
static struct relay input = {.done = -1}, output = {.done = -1}, errors = {.done = -1},
                    messages = {.done = -1};
static int messages_fd = -1, messages_go_to = STDERR_FILENO;
static struct termios cooked;

bool stdio_is_merged(void)
{
    struct stat one, other;
    return fstat(STDOUT_FILENO, &one) == 0 && fstat(STDERR_FILENO, &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

void stdio_keep_messages_apart(int fd)
{
    messages_go_to = fd;
    say_through(fd);
}

int stdio_messages_fd(void)
{
    return messages_go_to;
}

bool stdio_relay_messages(struct error *error)
{
    messages.logged_as = STDERR_FILENO;
    messages_fd = relay_output(&messages, messages_go_to, error);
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

bool stdio_attach_output(struct channel *channel, const struct job *job, bool shown,
                         struct error *error)
{
    output.full_screen = job->has_terminal;
    output.logged_as = STDOUT_FILENO;
    errors.logged_as = STDERR_FILENO;
    return attach(channel, STREAM_STDOUT, STREAM_RECEIVES,
                  relay_output(&output, shown ? STDOUT_FILENO : -1, error)) &&
           (job->merge_output || job->has_terminal ||
            attach(channel, STREAM_STDERR, STREAM_RECEIVES,
                   relay_output(&errors, shown ? STDERR_FILENO : -1, error)));
}

bool stdio_attach_input(struct channel *channel, const struct job *job, struct error *error)
{
    if (job->has_terminal && tcgetattr(STDIN_FILENO, &cooked) == 0) {
        struct termios raw = cooked;
        cfmakeraw(&raw);
        messages.adds_returns = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
    }
    return attach(channel, STREAM_STDIN, STREAM_SENDS, relay_input(&input, STDIN_FILENO, error));
}

struct window_size stdio_window_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
            return (struct window_size){size.ws_row, size.ws_col};
    return (struct window_size){24, 80};
}

/* What is still waiting may be the terminal's answer to the guest, which is not for our shell. */
static void leave_raw_mode(void)
{
    if (messages.adds_returns) {
        tcsetattr(STDIN_FILENO, TCSANOW, &cooked);
        tcflush(STDIN_FILENO, TCIFLUSH);
    }
    messages.adds_returns = false;
}

static bool await(const struct relay *relay, int interrupt_fd, int timeout_ms)
{
    struct pollfd either[] = {{relay->done, POLLIN, 0}, {interrupt_fd, POLLIN, 0}};
    return relay->done < 0 || (poll(either, COUNT_OF(either), timeout_ms) > 0 && either[0].revents);
}

bool stdio_await_output(int interrupt_fd, int timeout_ms)
{
    bool output_taken = await(&output, interrupt_fd, timeout_ms);
    bool errors_taken = await(&errors, interrupt_fd, output_taken ? timeout_ms : 0);
    leave_raw_mode();
    return output_taken && errors_taken;
}

bool stdio_check(struct error *error)
{
    errno = output.failure ? output.failure : errors.failure;
    return errno == 0 || fail_errno(error, "cannot write the command's output");
}

void stdio_await_messages(int interrupt_fd, int timeout_ms)
{
    say_through(messages_go_to);
    close_fd(&messages_fd);
    await(&messages, interrupt_fd, timeout_ms);
}
