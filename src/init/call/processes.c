/* The calls on a command that has been started. Their first word is its process ID. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "init/call/keeper.h"

static _Noreturn void fail_as_gone(struct call *call)
{
    call_fail(call, ESRCH, "there is no process with the ID %s", call->words[0]);
}

static int reach_keeper(struct call *call)
{
    const struct sockaddr_un address = keeper_address(call_number(call->words[0]));
    int keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(keeper, (const struct sockaddr *)&address, sizeof address) < 0)
        fail_as_gone(call);
    return keeper;
}

/* Returns the descriptor that came with the answer, or -1. */
static int give_order(struct call *call, int keeper, uint8_t order, int fd)
{
    struct passed_fds passed = {0};
    if (!send_with_fd(keeper, &order, 1, fd) ||
        poll(&(struct pollfd){keeper, POLLIN, 0}, 1, -1) <= 0 ||
        receive_with_fds(keeper, &order, 1, &passed) != 1)
        fail_as_gone(call);
    return passed.count > 0 ? passed.fds[0] : -1;
}

static _Noreturn void answer_with_nothing(struct call *call)
{
    struct buffer json = {0};
    json_write(&json, "{}");
    call_answer(call, &json);
}

void call_connect(struct call *call)
{
    int keeper = reach_keeper(call);
    call_send_status(call, 200);
    give_order(call, keeper, KEEPER_ADD_LISTENER, CALL_FD);
}

void call_list_processes(struct call *call)
{
    AUTO_STRINGS struct strings names = {0};
    struct buffer json = {0};
    (void)!list_directory(AT_FDCWD, CALLS_DIRECTORY, &names);
    json_write(&json, "{'processes':[");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_BUFFER struct buffer one = {0};
        char path[PATH_MAX];
        struct error gone;
        if (!text_ends_with(names.items[i], ".json") ||
            !path_join(path, CALLS_DIRECTORY, names.items[i], &gone) ||
            !read_file(path, 8 * CALL_WORDS_MAX, &one, &gone) || one.length == 0)
            continue;
        json_write_comma(&json);
        buffer_append(&json, buffer_bytes(&one), one.length);
    }
    json_write(&json, "]}");
    call_answer(call, &json);
}

/* A terminal's descriptor does not block, since the keeper reads it. */
static bool write_patiently(int fd, struct buffer *bytes)
{
    while (bytes->length > 0) {
        struct pollfd room = {fd, POLLOUT, 0};
        ssize_t count = write(fd, buffer_bytes(bytes), bytes->length);
        if (count < 0 && (errno != EAGAIN || poll(&room, 1, -1) < 0 || room.revents != POLLOUT))
            return false;
        buffer_consume(bytes, (size_t)MAX(count, 0));
    }
    return true;
}

void call_send_input(struct call *call)
{
    AUTO_BUFFER struct buffer record = {0};
    int input = give_order(call, reach_keeper(call), KEEPER_LEND_INPUT, -1);
    if (input < 0)
        call_fail(call, EPIPE, "its input is closed, or was never opened; start it with stdin");
    while (call_read_record(CALL_FD, CALL_RECORD_MAX, &record)) {
        if (record.length == 0)
            answer_with_nothing(call);
        if (!write_patiently(input, &record))
            call_fail(call, EPIPE, "the command no longer reads its input");
    }
}

void call_close_input(struct call *call)
{
    give_order(call, reach_keeper(call), KEEPER_CLOSE_INPUT, -1);
    answer_with_nothing(call);
}

/* To its whole group, so that what a shell has started ends too. */
void call_signal(struct call *call)
{
    close(reach_keeper(call));
    kill(-(pid_t)call_number(call->words[0]), (int)call_number(call->words[1]));
    answer_with_nothing(call);
}

void call_resize(struct call *call)
{
    const struct winsize size = {.ws_col = (uint16_t)call_number(call->words[1]),
                                 .ws_row = (uint16_t)call_number(call->words[2])};
    if (ioctl(give_order(call, reach_keeper(call), KEEPER_LEND_INPUT, -1), TIOCSWINSZ, &size) < 0)
        call_fail(call, EINVAL, "that process has no terminal");
    answer_with_nothing(call);
}
