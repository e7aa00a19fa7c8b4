#include "init/call/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/process.h"
#include "init/tasks.h"
#include "init/trust.h"

/* The words of "Start". The variables follow, and then the command. */
enum {
    WORD_DIRECTORY,
    WORD_TAG,
    WORD_TIMEOUT_MS,
    WORD_HAS_INPUT,
    WORD_COLUMNS, /* 0 without a terminal */
    WORD_ROWS,
    WORD_VARIABLE_COUNT,
    WORD_VARIABLES
};

enum {
    LISTENERS_MAX = 16,
    READ_MAX = 64 * KIB,
    UNSENT_HIGH = 256 * KIB, /* above this the command waits for its slowest listener */
    LAST_OUTPUT_MAX = MIB,   /* as much as a pipe can hold */
};

struct keeper {
    struct job job;
    struct child command;
    uint64_t pid, deadline;
    bool has_timed_out, has_ended;
    int ending, orders, input, outputs[2];
    struct listener {
        int fd;
        struct buffer unsent;
    } listeners[LISTENERS_MAX];
};

static void tell(struct listener *listener, struct buffer *json)
{
    if (listener->fd >= 0)
        call_append_frame(&listener->unsent, json);
}

static void tell_all(struct keeper *keeper, struct buffer *json)
{
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        tell(&keeper->listeners[i], json);
}

/* Owns `fd`. One too many is cut off. */
static void add_listener(struct keeper *keeper, int fd)
{
    AUTO_BUFFER struct buffer json = {0};
    json_write(&json, "{'event':{'start':{'pid':%u}}}", keeper->pid);
    for (struct listener *each = keeper->listeners; each < keeper->listeners + LISTENERS_MAX;
         each++)
        if (each->fd < 0 && set_nonblocking(fd)) {
            each->fd = take_fd(&fd);
            tell(each, &json);
            return;
        }
    close_fd(&fd);
}

/* A listener says nothing, so anything to read is its end. */
static void serve_listener(struct keeper *keeper, struct listener *listener, bool has_left)
{
    struct buffer *unsent = &listener->unsent;
    ssize_t count = unsent->length ? write(listener->fd, buffer_bytes(unsent), unsent->length) : 0;
    buffer_consume(unsent, (size_t)MAX(count, 0));
    if (has_left || (count < 0 && errno != EAGAIN) || (keeper->has_ended && !unsent->length)) {
        close_fd(&listener->fd);
        buffer_free(unsent);
    }
}

/* Returns how much there was. */
static size_t pass_output(struct keeper *keeper, size_t which)
{
    static uint8_t bytes[READ_MAX];
    AUTO_BUFFER struct buffer json = {0};
    ssize_t count = read(keeper->outputs[which], bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        close_fd(&keeper->outputs[which]);
    if (count <= 0 || keeper->has_ended)
        return 0;
    json_write(&json, "{'event':{'data':{%s:%b}}}",
               keeper->job.has_terminal ? "pty"
               : which                  ? "stderr"
                                        : "stdout",
               bytes, (size_t)count);
    tell_all(keeper, &json);
    return (size_t)count;
}

static void withdraw(struct keeper *keeper)
{
    char path[PATH_MAX];
    const struct sockaddr_un address = keeper_address(keeper->pid);
    text_format(path, sizeof path, "%s.json", address.sun_path);
    unlink(path);
    unlink(address.sun_path);
    close_fd(&keeper->orders);
    close_fd(&keeper->ending);
    close_fd(&keeper->input);
}

/* What it has left in the background may keep the pipes open, and is not waited for. */
static void finish(struct keeper *keeper)
{
    AUTO_BUFFER struct buffer json = {0};
    char status[64];
    withdraw(keeper);
    child_wait(&keeper->command);
    for (size_t which = 0; which < COUNT_OF(keeper->outputs); which++)
        for (size_t total = 0, count = 1; count > 0 && total < LAST_OUTPUT_MAX; total += count)
            count = pass_output(keeper, which);
    int how = keeper->command.status;
    if (WIFEXITED(how)) {
        text_format(status, sizeof status, "exit status %d", WEXITSTATUS(how));
        json_write(&json, "{'event':{'end':{'exitCode':%u,'exited':true",
                   (uint64_t)WEXITSTATUS(how));
    } else {
        text_format(status, sizeof status, "signal: %s", sigdescr_np(WTERMSIG(how)));
        json_write(&json, "{'event':{'end':{'exitCode':-1");
    }
    json_write(&json, how ? ",'status':%s,'error':%s}}}" : ",'status':%s}}}", status, status);
    if (!keeper->has_timed_out)
        tell_all(keeper, &json);
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        call_append_end(&keeper->listeners[i].unsent,
                        keeper->has_timed_out ? "deadline_exceeded" : NULL,
                        "the command was killed at its timeout");
    keeper->has_ended = true;
}

static void take_order(struct keeper *keeper)
{
    uint8_t order;
    struct passed_fds passed = {0};
    AUTO_CLOSE int caller = accept4(keeper->orders, NULL, NULL, SOCK_CLOEXEC);
    if (poll(&(struct pollfd){caller, POLLIN, 0}, 1, KEEPALIVE_MS) <= 0 ||
        receive_with_fds(caller, &order, 1, &passed) != 1)
        return;
    if (order == KEEPER_ADD_LISTENER && passed.count > 0)
        add_listener(keeper, passed.fds[--passed.count]);
    if (order == KEEPER_CLOSE_INPUT && !keeper->job.has_terminal)
        close_fd(&keeper->input);
    (void)!send_with_fd(caller, &order, 1, order == KEEPER_LEND_INPUT ? keeper->input : -1);
    passed_fds_close(&passed);
}

static void pass_time(struct keeper *keeper, bool was_quiet)
{
    AUTO_BUFFER struct buffer json = {0};
    if (keeper->has_ended)
        return;
    if (keeper->deadline && monotonic_ms() >= keeper->deadline) {
        keeper->has_timed_out = true;
        keeper->deadline = 0;
        kill(-keeper->command.pid, SIGKILL);
    } else if (was_quiet) {
        json_write(&json, "{'event':{'keepalive':{}}}");
        for (size_t i = 0; i < LISTENERS_MAX; i++)
            if (keeper->listeners[i].unsent.length == 0)
                tell(&keeper->listeners[i], &json);
    }
}

/* False when nothing is left to do. */
static bool take_turn(struct keeper *keeper)
{
    enum {
        ENDING = LISTENERS_MAX,
        ORDERS,
        OUTPUTS
    };
    struct pollfd all[OUTPUTS + 2] = {
        [ENDING] = {keeper->ending, POLLIN, 0}, [ORDERS] = {keeper->orders, POLLIN, 0}};
    bool has_room = true, has_work = !keeper->has_ended;
    for (size_t i = 0; i < LISTENERS_MAX; i++) {
        const struct listener *each = &keeper->listeners[i];
        all[i] = (struct pollfd){each->fd, POLLIN | (each->unsent.length ? POLLOUT : 0), 0};
        has_room &= each->fd < 0 || each->unsent.length < UNSENT_HIGH;
        has_work |= each->fd >= 0;
    }
    for (size_t i = 0; i < COUNT_OF(keeper->outputs); i++) {
        all[OUTPUTS + i] = (struct pollfd){has_room ? keeper->outputs[i] : -1, POLLIN, 0};
        has_work |= keeper->outputs[i] >= 0;
    }
    if (!has_work)
        return false;
    uint64_t now = monotonic_ms();
    uint64_t left =
        keeper->deadline && !keeper->has_ended ? MAX(keeper->deadline, now) - now : KEEPALIVE_MS;
    pass_time(keeper, poll(all, COUNT_OF(all), (int)MIN(left, KEEPALIVE_MS)) == 0);
    for (size_t i = 0; i < COUNT_OF(keeper->outputs); i++)
        if (all[OUTPUTS + i].revents)
            pass_output(keeper, i);
    if (all[ORDERS].revents)
        take_order(keeper);
    if (all[ENDING].revents)
        finish(keeper);
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        if (keeper->listeners[i].fd >= 0)
            serve_listener(keeper, &keeper->listeners[i], all[i].revents & ~POLLOUT);
    return true;
}

/* Fills in our ends, and the command's three. */
static bool open_streams(struct keeper *keeper, bool has_input, int theirs[3])
{
    const struct winsize size = {.ws_row = keeper->job.window.rows,
                                 .ws_col = keeper->job.window.columns};
    if (keeper->job.has_terminal)
        return openpty(&keeper->outputs[0], &theirs[0], NULL, NULL, &size) == 0 &&
               (theirs[1] = dup(theirs[0])) >= 0 && (theirs[2] = dup(theirs[0])) >= 0 &&
               (keeper->input = dup(keeper->outputs[0])) >= 0 &&
               set_nonblocking(keeper->outputs[0]);
    if (has_input && (!make_pipe(&theirs[0], &keeper->input) || fchmod(theirs[0], 0666) < 0))
        return false;
    for (size_t i = 0; i < COUNT_OF(keeper->outputs); i++)
        if (!make_pipe(&keeper->outputs[i], &theirs[i + 1]) || fchmod(theirs[i + 1], 0666) < 0 ||
            !set_nonblocking(keeper->outputs[i]))
            return false;
    return true;
}

static void make_job(struct call *call, struct job *job)
{
    struct stat status;
    char **word = call->words + WORD_VARIABLES;
    for (uint64_t left = call_number(call->words[WORD_VARIABLE_COUNT]); left > 0 && *word; left--)
        env_set(&job->env, *word++);
    while (*word)
        strings_add(&job->argv, *word++);
    job->kind = JOB_EXEC;
    job->window = (struct window_size){(uint16_t)call_number(call->words[WORD_ROWS]),
                                       (uint16_t)call_number(call->words[WORD_COLUMNS])};
    job->has_terminal = job->window.columns > 0;
    call_resolve(call, call->words[WORD_DIRECTORY], job->directory);
    if (job->argv.count == 0 || stat(job->directory, &status) < 0 || !S_ISDIR(status.st_mode))
        call_fail(call, EINVAL, "cwd '%s' does not exist", job->directory);
}

/* Before the sandbox's own variables are added, which are not the client's to be shown. */
static void describe(const struct call *call, const struct job *job, struct buffer *json)
{
    if (*call->words[WORD_TAG])
        json_write(json, "'tag':%s,", call->words[WORD_TAG]);
    json_write(json, "'config':{'cmd':%s,'cwd':%s,'args':[", job->argv.items[0], job->directory);
    for (size_t i = 1; i < job->argv.count; i++)
        json_write(json, i > 1 ? ",%s" : "%s", job->argv.items[i]);
    json_write(json, "],'envs':{");
    for (size_t i = 0; i < job->env.count; i++) {
        AUTO_FREE char *name = copy_string(job->env.items[i]);
        char *value = name;
        strsep(&value, "=");
        json_write(json, i > 0 ? ",%s:%s" : "%s:%s", name, value ? value : "");
    }
    json_write(json, "}}");
}

static bool publish(struct keeper *keeper, struct buffer *description)
{
    char path[PATH_MAX];
    struct error ignored;
    const struct sockaddr_un address = keeper_address(keeper->pid);
    json_write(description, ",'pid':%u}", keeper->pid);
    text_format(path, sizeof path, "%s.json", address.sun_path);
    mkdir(CALLS_DIRECTORY, 0700);
    unlink(address.sun_path);
    keeper->orders = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    return bind(keeper->orders, (const struct sockaddr *)&address, sizeof address) == 0 &&
           listen(keeper->orders, SOMAXCONN) == 0 &&
           write_file(path, buffer_bytes(description), description->length, 0600, &ignored);
}

void call_start(struct call *call)
{
    static struct keeper keeper = {.input = -1, .outputs = {-1, -1}};
    struct job *job = &keeper.job;
    struct buffer description = {0};
    struct error error;
    int theirs[] = {-1, -1, -1, -1};
    make_job(call, job);
    json_write(&description, "{");
    describe(call, job, &description);
    env_inherit(&job->env, &call->first->env);
    trust_extend_to(&call->account, &job->env);
    const struct errand errand = {job, &call->account, &job->argv, job->has_terminal};
    const struct spawn spawn = {.argv = (const char *[]){job->argv.items[0], NULL},
                                .fds = theirs,
                                .fd_count = COUNT_OF(theirs),
                                .run = task_run_command,
                                .context = &errand};
    if (!open_streams(&keeper, call_number(call->words[WORD_HAS_INPUT]) != 0, theirs))
        call_fail(call, 0, "cannot make the command's streams: %s", strerrordesc_np(errno));
    if (!child_spawn(&spawn, &keeper.command, &error))
        call_fail(call, 0, "%s", error.text);
    for (size_t i = 0; i < COUNT_OF(theirs); i++)
        close_fd(&theirs[i]);
    keeper.pid = (uint64_t)keeper.command.pid;
    if ((keeper.ending = child_exit_fd(&keeper.command)) < 0 || !publish(&keeper, &description)) {
        child_kill(&keeper.command);
        call_fail(call, 0, "cannot keep track of the command");
    }
    uint64_t timeout = call_number(call->words[WORD_TIMEOUT_MS]);
    keeper.deadline = timeout ? monotonic_ms() + timeout : 0;
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        keeper.listeners[i].fd = -1;
    call_send_status(call, 200);
    add_listener(&keeper, CALL_FD);
    while (take_turn(&keeper))
        continue;
}
